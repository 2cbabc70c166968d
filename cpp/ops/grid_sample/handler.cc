#include "ffi/call.h"
#include "ops/grid_sample/arguments.h"
#include "ops/grid_sample/lanes.h"

namespace jax_cann {
namespace {

template <bool kNormalized>
void forward(const Call& call) {
  auto params = read_grid_sample<kNormalized>(call);
  if (!params) return;
  params->lay_flat();
  run_grid_sample_forward(*params, call.workers(), forward_lanes(*params));
}

template <bool kNormalized>
void grad_x(const Call& call) {
  auto params = read_grid_sample_grad_x<kNormalized>(call);
  if (!params) return;
  params->lay_flat();
  run_grid_sample_grad_x(*params, call.workers(), grad_x_lanes(*params));
}

template <bool kNormalized>
void grad_grid(const Call& call) {
  auto params = read_grid_sample_grad_grid<kNormalized>(call);
  if (!params) return;
  params->lay_flat();
  run_grid_sample_grad_grid(*params, call.workers(), grad_grid_lanes(*params));
}

}  // namespace

std::vector<Handler> grid_sample_handlers() {
  return {handler<forward<true>>("jax_cann_grid_sample_v1"),
          handler<grad_x<true>>("jax_cann_grid_sample_grad_x_v1"),
          handler<grad_grid<true>>("jax_cann_grid_sample_grad_grid_v1"),
          handler<forward<false>>("jax_cann_pixel_sample_v1"),
          handler<grad_x<false>>("jax_cann_pixel_sample_grad_x_v1"),
          handler<grad_grid<false>>("jax_cann_pixel_sample_grad_grid_v1")};
}

}  // namespace jax_cann
