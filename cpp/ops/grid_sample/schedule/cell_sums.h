// The gradient in x, summed as cells. Each image is one task.
#pragma once

#include "ops/grid_sample/kernels/grad_x/cells.h"
#include "ops/grid_sample/kernels/view.h"

namespace jax_cann::JAX_CANN_ISA::grid_sample {

inline void grad_x_from_cells(const GridSample& params, const Workers& workers) {
  using S = Bilinear;
  const Locator<S> locator(params);
  const int64_t sharers = params.x_batch.sharers();
  workers.for_ranges(
      params.x_batch.slices(), tuning::cycles::kCellSum * sharers * params.points,
      [&](Range images) {
        Cells cells(params);
        for (int64_t image = images.begin; image < images.end; ++image) {
          if (image > images.begin) cells.clear();
          for (int64_t sharer = 0; sharer < sharers; ++sharer) {
            const int64_t entry = params.x_batch.entry_of(image, sharer);
            for_each_piece({0, params.points}, S::kTilePoints, [&](Range points) {
              const TileGrid<S> grid(params, entry, points, Tail::kRepeats);
              CellGroup groups[S::kTileGroups];
              plan_cells(locator.axes(), cells, grid, groups);
              alignas(Floats) float stage[S::kTilePoints];
              const View dy = read_tile(y_of(params, entry), {{0, 1}, points},
                                        grid.is_whole_vectors(), stage, S::kTilePoints);
              scatter_cells(groups, ceil_div(points.size(), kLanes), dy.data, cells.origin());
            });
          }
          with_type(params.x + image * params.pixels, [&](auto* plane) { cells.fold(plane); });
        }
      });
}

}  // namespace jax_cann::JAX_CANN_ISA::grid_sample
