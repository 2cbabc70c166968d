#include "ffi/call.h"
#include "ops/extract_glimpse/params.h"

namespace jax_cann {
namespace {

template <bool kForward>
void move_windows(const Call& call) {
  call.require_counts(2, 1);
  const Buffer from = call.operand(0, kForward ? "input" : "dy", 3);
  const Buffer corners = call.operand(1, "corners", 1);
  const Buffer to = call.result(0, kForward ? "y" : "dinput", 3);
  corners.require_core({2});
  to.require_core({to.core[0], to.core[1], from.core[2]});
  const Shape whole = kForward ? Shape() : whole_batch({&from, &corners, &to});
  const ShapeView batch = kForward ? to.batch : whole;
  const auto side = [&](const Buffer& buffer) {
    return Glimpse::Side{buffer.floats(), buffer.within(batch), buffer.core[0], buffer.core[1]};
  };
  const Glimpse params = {side(from),
                          side(to),
                          from.core[2],
                          corners.as<int32_t>(xla::ffi::DataType::S32),
                          corners.within(batch),
                          kForward ? 1 : -1};
  if (!to.empty()) run_glimpse(params, call.workers());
}

}  // namespace

std::vector<Handler> extract_glimpse_handlers() {
  return {handler<move_windows<true>>("jax_cann_glimpse_window_v1"),
          handler<move_windows<false>>("jax_cann_glimpse_window_grad_v1")};
}

}  // namespace jax_cann
