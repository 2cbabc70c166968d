// Sampling a few planes under a turned grid. A line of it crosses more cache lines of x than the
// first-level cache keeps, and the next line needs the same ones. So a pipeline goes down several
// lines at a time.
#pragma once

#include "ops/grid_sample/sample_pipelined.h"
#include "ops/grid_sample/strips.h"

namespace jax_cann::JAX_CANN_ISA {

#if defined(JAX_CANN_SANITIZE)
constexpr int64_t kNarrowestTurned = 32;  // so that random calls go both ways
#else
constexpr int64_t kNarrowestTurned = 128;
#endif
// Keeps the last rectangle of a line wide, and its offsets small.
constexpr int64_t kWidestTurned = 1 << 16;

// Never depends on the run, because patches give other bits than boxes.
template <class S>
bool is_turned(const Job<S>& job) {
  // In lines of x for each point. Flatter groups have patches, or cross few lines. Where the grid
  // shrinks x by more, its lines share few cache lines.
  const float least_descent = may_have_patches(job) ? 0.25f : 0.5f, most_descent = 3;
  constexpr int64_t kCachedImageBytes = 1'500'000;
  const GridSample& params = job.params;
  const int64_t width = params.line_points;
  if (width < kNarrowestTurned || width > kWidestTurned || params.points < kBlockSide * width)
    return false;
  if (!job.x.is_planar() || !can_pipe(job)) return false;
  // In the second-level cache, the one gain is to skip the search for patches.
  const bool is_cached =
      params.image_bytes() < kCachedImageBytes && !overflows_caches(params.x_bytes());
  if (is_cached && !may_have_patches(job)) return false;
  const auto pace = [&](int axis) {
    return std::abs(pace_of<S>(params, job.planner.axes(), job.entry, axis, 1));
  };
  const float descent = pace(1);
  // Straight down lines of a round length, every tap falls in the same sets of a cache.
  const bool has_conflicts =
      params.channels > 1 && params.sizes[0] % 512 == 0 && descent > 4 * pace(0);
  return descent > least_descent && descent < most_descent && !has_conflicts;
}

// Samples the same share of the entry as `run` is of its points. `in_tiles(job, points)` gets the
// lines whose values must be made again.
template <class S, class InTiles>
void sample_turned(const Job<S>& job, Range run, const InTiles& in_tiles) {
  constexpr int64_t kLines = ColumnCourse::kMostLines, kPixelsAlongLine = 8;
  const GridSample& params = job.params;
  const int64_t width = params.line_points;
  // A group asks for the taps of the rectangle below its own, and for the cache line beyond them.
  Planner<S> planner = job.planner;
  const bool leads_left = pace_of<S>(params, planner.axes(), job.entry, 0, width) < 0;
  planner.look_ahead({pixels_ahead<S>(params, planner.axes(), job.entry, width, kLines + 2) +
                      (leads_left ? -kPixelsAlongLine : kPixelsAlongLine)});
  Job<S> aimed = {params, planner, job.entry, job.x, job.y};
  aimed.y.streams = streams_whole_lines(job.y, {0, width});

  const int64_t pieces = ceil_div(width, ColumnCourse::kMostColumns);
  const int64_t piece = round_up(ceil_div(width, pieces), ColumnCourse::kColumnWidth);
  for_each_rectangle(params, kLines, piece, run, [&](Range lines, Range columns) {
    const int64_t first = lines.begin * width + columns.begin;
    const int64_t next = columns.end < width ? first + piece : lines.end * width;
    if (pipe(aimed, first, ColumnCourse(lines.size(), columns.size(), width, next - first))) return;
    for (int64_t line = lines.begin; line < lines.end; ++line)
      in_tiles(job, Range{line * width + columns.begin, line * width + columns.end});
  });
}

}  // namespace jax_cann::JAX_CANN_ISA
