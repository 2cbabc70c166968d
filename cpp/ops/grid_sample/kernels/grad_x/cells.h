// The gradient in x of small planes, summed as cells. All of a point's taps are then one addition.
#pragma once

#include "ops/grid_sample/kernels/cells.h"

namespace jax_cann::JAX_CANN_ISA::grid_sample {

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

}  // namespace jax_cann::JAX_CANN_ISA::grid_sample
