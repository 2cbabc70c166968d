// The gradient in x.
#include "ops/grid_sample/schedule/bands.h"
#include "ops/grid_sample/schedule/cell_sums.h"
#include "ops/grid_sample/schedule/in_place.h"
#include "ops/grid_sample/schedule/stacked_sums.h"

namespace jax_cann::JAX_CANN_ISA::grid_sample {
namespace {

template <class S>
void grad_x(const GridSample& params, const Workers& workers) {
  using namespace tuning::cycles;
  if (params.plan.has(Path::kInPlace)) return grad_x_in_place<S>(params, workers);
  const double cycles = kSum * params.x_batch.slices() * params.pixels * params.channels +
                        (kPoint + S::kTaps * (1 + kTapSum * params.channels)) *
                            params.x_batch.entries() * params.points;
  params.plan.has(Path::kStacks) ? grad_x_in_stacks<S>(params, cycles, workers)
                                 : grad_x_in_bands<S>(params, cycles, workers);
}

}  // namespace

void grid_sample_grad_x(const GridSample& params, const Workers& workers) {
  if (params.plan.has(Path::kCells)) return grad_x_from_cells(params, workers);
  with_stencil<Stencil>(params, [&](auto stencil) { grad_x<decltype(stencil)>(params, workers); });
}

}  // namespace jax_cann::JAX_CANN_ISA::grid_sample
