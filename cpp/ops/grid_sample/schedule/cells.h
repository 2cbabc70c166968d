// Hands out the tiles of a call whose images are read as cells.
#pragma once

#include "ops/grid_sample/kernels/cells.h"

namespace jax_cann::JAX_CANN_ISA::grid_sample {

template <class Body>
void for_each_cell_tile(const GridSample& params, const Workers& workers, const Body& body) {
  using S = Bilinear;
  const Locator<S> locator(params);
  const int64_t span = round_up(tuning::cells::kTaskPointsPerPixel * params.pixels, S::kTilePoints),
                spans = ceil_div(params.points, span);
  const double cycles = least(span, params.points) *
                        (tuning::cycles::kCellPoint + tuning::cycles::kCellValue * params.channels);
  workers.for_ranges(params.x_batch.entries() * spans, cycles, [&](Range range) {
    Cells cells(params);
    for_each_run_of(range, spans, [&](int64_t entry, Range run) {
      with_type(params.x + params.x_batch.slice_of(entry) * params.channels * params.pixels,
                [&](const auto* planes) { cells.fill(planes); });
      const Range own = {run.begin * span, least(run.end * span, params.points)};
      for_each_piece(own, S::kTilePoints, [&](Range points) {
        const TileGrid<S> grid(params, entry, points, Tail::kOverlaps);
        CellGroup groups[S::kTileGroups];
        plan_cells(locator.axes(), cells, grid, groups);
        body(CellTile{locator.axes(), cells, entry, points, grid, groups});
      });
    });
  });
}

}  // namespace jax_cann::JAX_CANN_ISA::grid_sample
