// Covering a 2-D grid in rectangles, where whole lines of it would cross too much of the image.
#pragma once

#include <algorithm>

#include "ops/grid_sample/steepness.h"
#include "ops/grid_sample/walk.h"

namespace jax_cann::JAX_CANN_ISA {

// Calls `body(lines, columns)` for the same share of an entry's rectangles as `run` is of its
// points.
template <class Body>
void for_each_rectangle(const GridSample& params, int64_t lines, int64_t columns, Range run,
                        const Body& body) {
  const int64_t width = params.line_points, height = params.points / width;
  const int64_t across = ceil_div(width, columns), count = across * ceil_div(height, lines);
  const auto rectangle_at = [&](int64_t point) {
    return static_cast<int64_t>(static_cast<double>(point) / params.points * count);
  };
  for (int64_t i = rectangle_at(run.begin); i < rectangle_at(run.end); ++i) {
    body(Range{0, height}.from(i / across * lines, lines),
         Range{0, width}.from(i % across * columns, columns));
  }
}

#if defined(JAX_CANN_SANITIZE)
constexpr int64_t kStripWidth = 32, kMostPagesPerLine = 0;  // so that random calls go both ways
#else
constexpr int64_t kStripWidth = 512, kMostPagesPerLine = 900;
#endif
constexpr int64_t kStripLines = 32;

// Whether a line of the grid meets so many pages of x that they are forgotten by the next line.
template <class S>
JAX_CANN_INLINE bool needs_strips(const Job<S>& job) {
  const GridSample& params = job.params;
  const int64_t width = params.line_points;
  if (width <= kStripWidth || params.points < kStripLines * width) return false;
  const float descent = std::abs(pace_of<S>(params, job.planner.axes(), job.entry, 1, 1));
  const float lines = std::min<float>(descent * width, params.sizes[1]);
  const int64_t line_bytes = params.sizes[0] * job.x.point_stride * size_of(job.x.data.dtype);
  const int64_t planes = job.x.is_planar() ? least(params.channels, 8) : 1;
  return lines * planes * least(line_bytes, 4096) / 4096 > kMostPagesPerLine;
}

// Calls `body(job, points)` for `run`, or for as many points in short pieces of lines, each of
// which meets the pages and cache lines of the one above it.
template <class S, class Body>
JAX_CANN_INLINE void in_strips(const Job<S>& job, Range run, const Body& body) {
  if constexpr (S::kAxes == 2) {
    if (needs_strips(job)) {
      const int64_t width = job.params.line_points;
      return for_each_rectangle(
          job.params, kStripLines, kStripWidth, run, [&](Range lines, Range part) {
            for (int64_t line = lines.begin; line < lines.end; ++line)
              body(job, Range{line * width + part.begin, line * width + part.end});
          });
    }
  }
  body(job, run);
}

}  // namespace jax_cann::JAX_CANN_ISA
