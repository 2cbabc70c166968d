#include "ffi/call.h"
#include "ops/grid_sample/arguments.h"
#include "ops/grid_sample/dispatch/run.h"

namespace jax_cann {
namespace {

using grid_sample::Kernel;

template <Kernel kKernel, auto kRead>
void sample(const Call& call) {
  if (auto params = kRead(call))
    grid_sample::run(kKernel, *std::move(params), call.workers(), call.trace());
}

}  // namespace

std::vector<Handler> grid_sample_handlers() {
  return {handler<sample<Kernel::kForward, read_grid_sample<true, Types::kPixels>>>(
              "jax_cann_grid_sample_v1"),
          handler<sample<Kernel::kGradX, read_grid_sample_grad_x<true>>>(
              "jax_cann_grid_sample_grad_x_v1"),
          handler<sample<Kernel::kGradGrid, read_grid_sample_grad_grid<true>>>(
              "jax_cann_grid_sample_grad_grid_v1"),
          handler<sample<Kernel::kForward, read_grid_sample<false, Types::kPixels>>>(
              "jax_cann_pixel_sample_v1"),
          handler<sample<Kernel::kGradX, read_grid_sample_grad_x<false>>>(
              "jax_cann_pixel_sample_grad_x_v1"),
          handler<sample<Kernel::kGradGrid, read_grid_sample_grad_grid<false>>>(
              "jax_cann_pixel_sample_grad_grid_v1")};
}

}  // namespace jax_cann
