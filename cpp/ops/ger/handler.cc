#include "ffi/call.h"
#include "ops/ger/params.h"

namespace jax_cann {
namespace {

void forward(const Call& call) {
  call.require_counts(2, 1);
  const Buffer x1 = call.operand(0, "x1", 1), x2 = call.operand(1, "x2", 1);
  const Buffer y = call.result(0, "y", 2);
  y.require_core({x1.core[0], x2.core[0]});
  require(x1.type == y.type && x2.type == y.type, "x1, x2 and y must have one dtype");
  Ger params = {x1.core[0],  x2.core[0],         x1.floats(), x1.within(y.batch),
                x2.floats(), x2.within(y.batch), y.data};
  params.lay_flat();
  if (!y.empty()) run_ger(params, call.workers());
}

void grad(const Call& call) {
  call.require_counts(2, 1);
  const Buffer dy = call.operand(0, "dy", 2), other = call.operand(1, "other", 1);
  const Buffer gradient = call.result(0, "gradient", 1);
  const auto axis = call.attribute<int64_t>("axis");
  require(axis == 0 || axis == 1, "axis must be 0 or 1");
  other.require_core({dy.core[axis]});
  gradient.require_core({dy.core[1 - axis]});
  GerGrad params = {dy.core[0],
                    dy.core[1],
                    axis == 0,
                    dy.floats(),
                    dy.within(gradient.batch),
                    other.floats(),
                    other.within(gradient.batch),
                    gradient.floats()};
  params.lay_flat();
  if (!gradient.empty()) run_ger_grad(params, call.workers());
}

}  // namespace

std::vector<Handler> ger_handlers() {
  return {handler<forward>("jax_cann_ger_v1"), handler<grad>("jax_cann_ger_grad_v1")};
}

}  // namespace jax_cann
