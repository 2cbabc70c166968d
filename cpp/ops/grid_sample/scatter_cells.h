// The gradient in x of small planes, summed as cells. All of a point's taps are then one addition.
#pragma once

#include "ops/grid_sample/cells.h"
#include "ops/grid_sample/walk.h"

namespace jax_cann::JAX_CANN_ISA {

// The points of a magnified image would queue for the same cells. An image is one task, so shared
// ones must be many.
inline bool is_summed_as_cells(const GridSample& params) {
  const int64_t most_points = (params.pixels <= 4096 ? 4 : 2) * params.pixels;
  return params.channels == 1 && params.points < most_points && Cells::suit(params) &&
         params.x_batch.sharers() <= params.x_batch.slices();
}

// `dy` is 0 in spare lanes.
inline __attribute__((noinline)) void scatter_cells(const CellGroup* groups, int64_t count,
                                                    const float* dy, float* origin) {
  using Quad = Vector<float, 4>;
  // Quad q of vector k holds the terms of point 4 * q + k.
  Floats terms[Bilinear::kTileGroups][4];
  for (int64_t g = 0; g < count; ++g) {
    const Floats upstream = load(dy + g * kLanes), down = groups[g].fraction[1], up = 1 - down;
    const Floats left = upstream * (1 - groups[g].fraction[0]),
                 right = upstream * groups[g].fraction[0];
    Floats taps[4] = {left * up, left * down, right * up, right * down};
    transpose_quads(taps);
    JAX_CANN_UNROLL
    for (int k = 0; k < 4; ++k) terms[g][k] = taps[k];
  }
  // A neighbour's cells overlap this point's, and would wait for its store to land.
  for (int k = 0; k < 4; ++k) {
    for (int64_t g = 0; g < count; ++g) {
      const auto* cell = reinterpret_cast<const int32_t*>(&groups[g].cell) + k;
      const auto* term = reinterpret_cast<const float*>(&terms[g][k]);
      JAX_CANN_UNROLL
      for (int lane = 0; lane < kLanes; lane += 4) {
        float* const sum = origin + 2 * int64_t{cell[lane]};
        write_as(sum, read_as<Quad>(sum) + read_as<Quad>(term + lane));
      }
    }
  }
}

inline void grad_x_from_cells(const GridSample& params, const Workers& workers) {
  using S = Bilinear;
  const Planner<S> planner(params);
  const int64_t sharers = params.x_batch.sharers();
  workers.for_ranges(params.x_batch.slices(), 7.0 * sharers * params.points, [&](Range images) {
    Cells cells(params);
    for (int64_t image = images.begin; image < images.end; ++image) {
      if (image > images.begin) cells.clear();
      for (int64_t sharer = 0; sharer < sharers; ++sharer) {
        const int64_t entry = params.x_batch.entry_of(image, sharer);
        for_each_piece({0, params.points}, S::kTilePoints, [&](Range points) {
          const TileGrid<S> grid(params, entry, points, Tail::kRepeats);
          CellGroup groups[S::kTileGroups];
          plan_cells(planner.axes(), cells, grid, groups);
          alignas(Floats) float stage[S::kTilePoints];
          const View dy = read_tile(y_of(params, entry), {{0, 1}, points}, grid.is_whole_vectors(),
                                    stage, S::kTilePoints);
          scatter_cells(groups, ceil_div(points.size(), kLanes), dy.data, cells.origin());
        });
      }
      with_type(params.x + image * params.pixels, [&](auto* plane) { cells.fold(plane); });
    }
  });
}

}  // namespace jax_cann::JAX_CANN_ISA
