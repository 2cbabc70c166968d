// The gradient in the grid.
#include "ops/grid_sample/kernels/grad_grid/tile.h"
#include "ops/grid_sample/schedule/cells.h"
#include "ops/grid_sample/schedule/passes.h"
#include "ops/grid_sample/schedule/runs.h"
#include "simd/parts.h"

namespace jax_cann::JAX_CANN_ISA::grid_sample {
namespace {

template <class S>
void gradient_of_run(const Job<S>& job, Range run) {
  if (job.x.is_planar() || job.takes(Path::kQuads))
    return for_each_pass<S, GradientTile<S>>(job, run);
  for_each_piece(run, S::kTilePoints, [&](Range points) { gradient_from_rows(job, points); });
}

void fill_gradient(const GridSample& params, const Workers& workers) {
  if (params.plan.has(Path::kCells))
    return for_each_cell_tile(params, workers,
                              [&](const CellTile& tile) { gradient_from_cells(params, tile); });
  with_stencil<Stencil>(params, [&](auto stencil) {
    using S = decltype(stencil);
    if constexpr (S::kWidth > 1)
      for_each_run<S>(params, Access::kReadsY, workers, gradient_of_run<S>);
  });
}

}  // namespace

void grid_sample_grad_grid(const GridSample& params, const Workers& workers) {
  const int64_t blocks = params.plan.channel_blocks;
  if (blocks == 1) return fill_gradient(params, workers);
  const int64_t entries = params.x_batch.entries(), each = params.points * params.axes;
  const Scratch parts(entries * each * sizeof(float));
  GridSample in_parts = params;
  in_parts.grid_gradient = {parts.as<float>(), DType::kFloat32};
  fill_gradient(in_parts, workers);
  add_up_parts(parts.as<float>(), entries / blocks, blocks, each, params.grid_gradient, workers);
}

}  // namespace jax_cann::JAX_CANN_ISA::grid_sample
