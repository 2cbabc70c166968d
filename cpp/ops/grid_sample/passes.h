// The order in which the two kernels that read x cover the planes of a channels-first image.
#pragma once

#include <new>

#include "ops/grid_sample/walk.h"
#include "ops/grid_sample/windows.h"

namespace jax_cann::JAX_CANN_ISA {

// Each pass covers this many tiles, so that it reads each of its planes in one long stream.
constexpr int64_t kTilesPerPass = 16;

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
      is_one_pass ? 1 : least(kTilesPerPass, ceil_div(run.size(), S::kTilePoints));
  alignas(Tile) char one[sizeof(Tile)];
  const Scratch many(count > 1 ? count * sizeof(Tile) : 0);
  Tile* const tiles = count > 1 ? many.as<Tile>() : reinterpret_cast<Tile*>(one);
  for_each_piece(run, count * S::kTilePoints, [&](Range sheet) {
    for_each_piece(channels, planes, [&](Range pass) {
      Tile* tile = tiles;
      for_each_piece(sheet, S::kTilePoints, [&](Range points) {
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

// A pipeline reads the grid as it goes, and has no `lead`.
enum class Order { kTiles, kPiped, kPipedInColumns };

// A few planes of x, and the same channels of a tile of y.
template <class S, class T, bool kIsSingle = false, Order kOrder = Order::kTiles>
struct Pass {
  static constexpr bool kIsOnePlane = kIsSingle, kIsPiped = kOrder != Order::kTiles;
  static constexpr bool kIsInColumns = kOrder == Order::kPipedInColumns;
  // Half types go through a stage, and the test slows nearest points in the caches by a twentieth.
  static constexpr bool kMayStream = std::is_same_v<T, float> && (S::kWidth > 1 || kIsInColumns);

  const T* planes;
  int64_t plane_stride;
  int64_t channels;
  View y;
  int64_t lead;  // the pixel to ask for at the tile's first point, or 0 for none
  const float* coordinates;
  int64_t y_ahead = kStreamAhead;  // from a group's values to those that it asks for

  Pass<S, T> general() const { return {planes, plane_stride, channels, y, lead, coordinates}; }

  JAX_CANN_INLINE void ask_for_later_values(const float* place) const {
    // The hardware keeps up with one plane that is met in order.
    if constexpr (!kIsSingle || kIsInColumns) prefetch(place, kIsPiped ? y_ahead : kStreamAhead);
  }

  JAX_CANN_INLINE void put(float* place, Floats values) const {
    if (kMayStream && __builtin_expect(y.streams, false)) return stream(place, values);
    ask_for_later_values(place);
    store(place, values);
  }

  // Calls `body(plane, y)` for each channel, with y at the tile's point `first`.
  template <class Body>
  JAX_CANN_INLINE void for_each_plane(int64_t first, Body body) const {
    if constexpr (!kIsPiped) ask_for_later_group<S>(coordinates, first);
    const T* plane = planes;
    float* values = y.data + first;
    int64_t left = kIsSingle ? 1 : channels;
    do {
      if (!kIsPiped && lead != 0) prefetch(plane, lead + first);
      body(plane, values);
      values += y.stride;
      plane += plane_stride;
    } while (--left != 0);
  }
};

// Calls `body(pass)`. One channel of float32 has code of its own, whose loops spill no registers.
template <class S, class Body>
JAX_CANN_INLINE void with_pass(const Job<S>& job, const TileGrid<S>& grid, const Region& part,
                               const View& y, Body body) {
  const int64_t lead = job.planner.lead(part.points.begin);
  const int64_t stride = job.x.channel_stride, channels = part.channels.size();
  with_type(job.x.at(part.channels.begin, 0), [&](auto* planes) JAX_CANN_INLINE_LAMBDA {
    using T = std::remove_pointer_t<decltype(planes)>;
    if constexpr (std::is_same_v<T, float> && S::kTaps <= 4) {
      if (job.params.channels == 1)
        return body(Pass<S, T, true>{planes, stride, 1, y, lead, grid.coordinates()});
    }
    body(Pass<S, T>{planes, stride, channels, y, lead, grid.coordinates()});
  });
}

}  // namespace jax_cann::JAX_CANN_ISA
