#include "ffi/call.h"
#include "ops/stack_group_points/arguments.h"

namespace jax_cann {
namespace {

template <auto kRead, auto kRun>
void group(const Call& call) {
  const auto params = kRead(call);
  if (!params) return;
  if (call.trace()) call.trace()->lanes = params->lanes();
  kRun(*params, call.workers(), params->lanes());
}

}  // namespace

std::vector<Handler> stack_group_points_handlers() {
  return {handler<group<read_stack_group_points, run_stack_group_points_forward>>(
              "jax_cann_stack_group_points_v1"),
          handler<group<read_stack_group_points_grad, run_stack_group_points_grad>>(
              "jax_cann_stack_group_points_grad_v1")};
}

}  // namespace jax_cann
