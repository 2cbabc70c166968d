// Sampling an image as cells.
#pragma once

#include "ops/grid_sample/kernels/cells.h"
#include "ops/grid_sample/kernels/view.h"

namespace jax_cann::JAX_CANN_ISA::grid_sample {

inline __attribute__((noinline)) void sample_cells(const float* origin,
                                                   const TileGrid<Bilinear>& grid,
                                                   const CellGroup* group, float* y) {
  grid.for_each_first([&](int64_t first) JAX_CANN_INLINE_LAMBDA {
    Floats taps[4];
    gather_cells(origin, *group, taps);
    const Floats right = group->fraction[0], down = group->fraction[1], up = 1 - down;
    const Floats left_column = mul_add(taps[1], down, taps[0] * up),
                 right_column = mul_add(taps[3], down, taps[2] * up);
    store(y + first, mul_add(right_column, right, left_column * (1 - right)));
    ++group;
  });
}

inline void tile_from_cells(const GridSample& params, const CellTile& tile) {
  const Image y = y_of(params, tile.entry, params.plan.streams);
  const Region part = {{0, params.channels}, tile.points};
  alignas(Floats) float stage[tuning::cells::kMostChannels * Bilinear::kTilePoints];
  const View out = planes_of(y, part, tile.grid.is_whole_vectors(), stage, Bilinear::kTilePoints);
  for (int64_t c = 0; c < params.channels; ++c) {
    sample_cells(tile.cells.origin() + c * tile.cells.plane_floats(), tile.grid, tile.groups,
                 out.data + c * out.stride);
  }
  if (out.is_staged) write_planes(y, part, stage, out.stride);
}

}  // namespace jax_cann::JAX_CANN_ISA::grid_sample
