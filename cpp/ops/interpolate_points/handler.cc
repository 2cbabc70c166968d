#include "ffi/call.h"
#include "ops/interpolate_points/arguments.h"

namespace jax_cann {

std::vector<Handler> interpolate_points_handlers() {
  return {handler<read_and_run<read_interpolation, run_interpolation_forward>>(
              "jax_cann_stack_interpolate_points_v1"),
          handler<read_and_run<read_interpolation_grad_features, run_interpolation_grad_features>>(
              "jax_cann_stack_interpolate_points_grad_features_v1"),
          handler<read_and_run<read_interpolation_grad_weights, run_interpolation_grad_weights>>(
              "jax_cann_stack_interpolate_points_grad_weights_v1")};
}

}  // namespace jax_cann
