#include "ffi/call.h"
#include "ops/stack_group_points/arguments.h"

namespace jax_cann {
namespace {

void forward(const Call& call) {
  if (const auto params = read_stack_group_points(call))
    run_stack_group_points_forward(*params, call.workers(), params->lanes());
}

void grad(const Call& call) {
  if (const auto params = read_stack_group_points_grad(call))
    run_stack_group_points_grad(*params, call.workers(), params->lanes());
}

}  // namespace

std::vector<Handler> stack_group_points_handlers() {
  return {handler<forward>("jax_cann_stack_group_points_v1"),
          handler<grad>("jax_cann_stack_group_points_grad_v1")};
}

}  // namespace jax_cann
