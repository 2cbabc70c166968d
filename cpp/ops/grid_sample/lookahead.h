// Which pixels to ask for early. The hardware cannot follow reads that cross the image's lines.
// What is guessed here never affects a result.
#pragma once

#include <cmath>

#include "ops/grid_sample/planner.h"

namespace jax_cann::JAX_CANN_ISA {

// For Planner::look_ahead: how far the points of `run` move over the next few lines of the grid,
// which may be turned, mirrored or zoomed.
template <class S>
int64_t pixels_ahead(const GridSample& params, const Planner<S>& planner, int64_t entry,
                     Range run) {
  constexpr int64_t kPixelsPerCacheLine = kCacheLine / sizeof(float);
  const int64_t line = params.line_points, lines = lines_ahead<S>(line);
  const int64_t last_line = params.points / line - 1 - lines;
  if (last_line < 0) return planner.ahead();
  const int64_t middle = params.grid_batch.slice_of(entry) * params.points +
                         least(run.begin / line, last_line) * line + line / 2;
  int64_t ahead = 0;
  with_type(params.grid + middle * S::kAxes, [&](const auto* point) {
    for (int i = 0; i < S::kAxes; ++i) {
      const Axis& axis = planner.axes()[i];
      const Floats change = load_splat(point + lines * line * S::kAxes + i) - load_splat(point + i);
      const float move = round(change * axis.scale)[0];
      if (!(std::abs(move) < 1 << 16)) continue;
      ahead += static_cast<int64_t>(move) * axis.stride;
      // Along a line of the image, only the next cache line is new.
      if (i == 0 && 4 * std::abs(move) > lines)
        ahead += move > 0 ? kPixelsPerCacheLine : -kPixelsPerCacheLine;
    }
  });
  return ahead;
}

}  // namespace jax_cann::JAX_CANN_ISA
