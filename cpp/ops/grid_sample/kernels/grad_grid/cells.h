// The gradient in the grid, from an image as cells.
#pragma once

#include "ops/grid_sample/kernels/cells.h"
#include "ops/grid_sample/kernels/view.h"

namespace jax_cann::JAX_CANN_ISA::grid_sample {

// Where a coordinate moves the value. Elsewhere its gradient is 0, even beside a NaN.
JAX_CANN_INLINE void find_moving(const Axes<Bilinear>& axes, const Floats (&point)[2],
                                 Mask (&moves)[2]) {
  const Floats x = to_pixel(axes[0], point[0]), y = to_pixel(axes[1], point[1]);
  if (axes[0].padding == Padding::kZeros) {
    moves[0] = (min(x, y) >= -1) & (x < axes[0].last + 1) & (y < axes[1].last + 1);
    moves[1] = moves[0] & (splat(axes[1].scale) != 0);
  } else {
    moves[0] = (x > 0) & (x < axes[0].last);
    moves[1] = (y > 0) & (y < axes[1].last);
  }
}

// Calls `put(gradient, first_point)` for each group.
template <class Put>
__attribute__((noinline)) void dot_cells(const CellTile& tile, int64_t channels, const View dy,
                                         Put put) {
  const Axes<Bilinear> axes = tile.axes;
  const float* const origin = tile.cells.origin();
  const int64_t plane = tile.cells.plane_floats();
  const CellGroup* group = tile.groups;
  tile.grid.for_each(
      tile.grid.groups(), [&](int64_t, int64_t first, auto& point) JAX_CANN_INLINE_LAMBDA {
        Floats dots[4] = {};
        for (int64_t c = 0; c < channels; ++c) {
          // Or the compiler works out each lane's offset ahead of the loop, and spills them.
          const CellGroup* again = group;
          asm volatile("" : "+r"(again));
          Floats taps[4];
          gather_cells(origin + c * plane, *again, taps);
          const Floats upstream = load(dy.data + c * dy.stride + first);
          JAX_CANN_UNROLL
          for (int tap = 0; tap < 4; ++tap) dots[tap] = mul_add(taps[tap], upstream, dots[tap]);
        }
        const Floats right = group->fraction[0], down = group->fraction[1];
        Floats gradient[2] = {mul_add(dots[3] - dots[1], down, (dots[2] - dots[0]) * (1 - down)),
                              mul_add(dots[3] - dots[2], right, (dots[1] - dots[0]) * (1 - right))};
        Mask moves[2];
        find_moving(axes, point, moves);
        JAX_CANN_UNROLL
        for (int i = 0; i < 2; ++i) gradient[i] = keep_where(moves[i], gradient[i] * axes[i].scale);
        put(gradient, first);
        ++group;
      });
}

}  // namespace jax_cann::JAX_CANN_ISA::grid_sample
