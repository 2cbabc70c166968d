// The order in which the two kernels that read x cover the planes of a channels-first image.
#pragma once

#include <new>

#include "ops/grid_sample/geometry/windows.h"
#include "ops/grid_sample/kernels/job.h"

namespace jax_cann::JAX_CANN_ISA::grid_sample {

// Makes a `Tile(job, points)` for each tile of the run, and calls its `add(job, channels)` for each
// pass in order.
template <class S, class Tile>
void make_passes(const Job<S>& job, Range run) {
  static_assert(std::is_trivially_destructible_v<Tile>);
  const Range channels = {0, job.params.channels};
  const bool is_one_pass = channels.size() <= kPlanesInOnlyPass<S>;
  // A plane of a volume is read in two slices at once, which may be a power of two apart as well.
  const int64_t planes = is_one_pass ? kPlanesInOnlyPass<S> : kPlanesPerPass / (S::kAxes - 1);
  const int64_t count =
      is_one_pass ? 1 : least(tuning::kTilesPerPass, ceil_div(run.size(), S::kTilePoints));
  alignas(Tile) char one[sizeof(Tile)];
  const Scratch many(count > 1 ? count * sizeof(Tile) : 0);
  Tile* const tiles = count > 1 ? many.as<Tile>() : reinterpret_cast<Tile*>(one);
  for_each_piece(run, count * S::kTilePoints, [&](Range span) {
    for_each_piece(channels, planes, [&](Range pass) {
      Tile* tile = tiles;
      for_each_piece(span, S::kTilePoints, [&](Range points) {
        if (pass.begin == 0) new (tile) Tile(job, points);
        tile++->add(job, pass);
      });
    });
  });
}

// Bicubic groups at the image's edge are dear. Where the grid's lines are whole groups, moving
// every tile by half a group puts the end of one line and the start of the next in the same one.
template <class S, class Tile>
void for_each_pass(const Job<S>& job, Range run) {
  const int64_t points = job.params.points;
  if (kHasWindows<S> && S::kWidth == 4 && kRunsPerVector == 2 &&
      job.params.line_points % kLanes == 0 && points > 16 * S::kTilePoints) {
    if (run.begin == 0) make_passes<S, Tile>(job, {0, kRunLanes});
    run = {run.begin + kRunLanes, least(run.end + kRunLanes, points)};
  }
  make_passes<S, Tile>(job, run);
}

}  // namespace jax_cann::JAX_CANN_ISA::grid_sample
