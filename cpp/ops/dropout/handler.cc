#include "ffi/call.h"
#include "ops/dropout/arguments.h"

namespace jax_cann {
namespace {

void draw(const Call& call) {
  if (const auto params = read_dropout_draw(call)) run_dropout_draw(*params, call.workers());
}

void apply(const Call& call) {
  if (const auto params = read_dropout_apply(call)) run_dropout_apply(*params, call.workers());
}

}  // namespace

std::vector<Handler> dropout_handlers() {
  return {handler<draw>("jax_cann_dropout_draw_v1"), handler<apply>("jax_cann_dropout_apply_v1")};
}

}  // namespace jax_cann
