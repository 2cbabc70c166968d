// The coordinates of a tile's points, in groups of kLanes.
#pragma once

#include <array>

#include "ops/grid_sample/geometry/groups.h"
#include "ops/grid_sample/geometry/stencil.h"
#include "simd/shuffle.h"

namespace jax_cann::JAX_CANN_ISA::grid_sample {

// An entry's coordinates, from `point` on.
template <class S>
JAX_CANN_INLINE Elements grid_from(const GridSample& params, int64_t entry, int64_t point) {
  return params.grid + (params.grid_batch.slice_of(entry) * params.points + point) * S::kAxes;
}

template <class S>
float coordinate_of(const GridSample& params, int64_t entry, int64_t point, int axis) {
  float coordinate = 0;
  with_type(grid_from<S>(params, entry, point) + (axis ^ params.swaps_axes),
            [&](const auto* given) { coordinate = load_splat(given)[0]; });
  return coordinate;
}

JAX_CANN_INLINE Floats swap_axes(Floats points) {
  return shuffle<in_quads<1, 0, 3, 2>>(points, points);
}

// How many points ahead to prefetch the grid: the next tile starts with a look at all of its
// groups.
template <class S>
constexpr int64_t kGridAhead = most(kStreamAhead, S::kTilePoints);

template <class S>
JAX_CANN_INLINE void read_group(const float* source, Floats (&coordinates)[S::kAxes]) {
  prefetch_run(source, kGridAhead<S> * S::kAxes, kLanes * S::kAxes);
  load_unzipped(source, coordinates);
}

template <class S>
constexpr int64_t kToLaterTile = 2 * S::kTilePoints;

// For loops that read no coordinates. Or memory idles during them, and then holds up the planning
// of a later tile.
template <class S>
JAX_CANN_INLINE void prefetch_later_group(const float* coordinates, int64_t first) {
  prefetch_run<Cache::kSecond>(coordinates, S::kAxes * (kToLaterTile<S> + first),
                               kLanes * S::kAxes);
}

// How a tile that is no multiple of kLanes fills its last group.
enum class Tail {
  kRepeats,   // with its last point
  kOverlaps,  // with points of the group before, if there is one, so that nothing need be copied
};

// Where the images of a stack of entries lie. See schedule/stacks.h.
class Stack {
 public:
  JAX_CANN_INLINE Stack(const GridSample& params, int64_t points)
      : last_point_(points - 0.5f),
        entries_per_point_(1.0f / params.points),
        image_size_(
            static_cast<int32_t>(params.pixels * (params.x_channel_last ? 1 : params.channels))) {}

  // In pixels, from the first image to each point's own, for the group at `first`.
  JAX_CANN_INLINE Ints starts(int64_t first) const {
    // Half a point on, no rounding reaches another entry.
    const Floats points = to_floats(lane_numbers() + static_cast<int32_t>(first)) + 0.5f;
    return to_ints(min(points, splat(last_point_)) * entries_per_point_) * image_size_;
  }

 private:
  float last_point_;
  float entries_per_point_;
  int32_t image_size_;
};

template <class S>
class TileGrid {
 public:
  static_assert(S::kTileGroups <= 64);

  JAX_CANN_INLINE TileGrid(const GridSample& params, int64_t entry, Range points, Tail tail)
      : params_(params),
        is_stack_(points.end > params.points),
        count_(points.size()),
        last_start_((tail == Tail::kOverlaps ? most(count_, kLanes) : round_up(count_, kLanes)) -
                    kLanes) {
    const Elements grid = grid_from<S>(params, entry, points.begin);
    const bool is_usable =
        grid.dtype == DType::kFloat32 && is_whole_vectors() && !params.swaps_axes;
    coordinates_ = is_usable ? static_cast<float*>(grid.data) : copy(grid);
  }
  TileGrid(const TileGrid&) = delete;

  int64_t count() const { return count_; }
  int64_t line_points() const { return params_.line_points; }
  // Whether no group reaches past the tile.
  bool is_whole_vectors() const { return last_start_ + kLanes == count_; }
  GroupSet groups() const { return GroupSet::first(ceil_div(count_, kLanes)); }
  int64_t first_of(int64_t group) const { return least(group * kLanes, last_start_); }
  int64_t size_of(int64_t group) const { return least(count_ - first_of(group), kLanes); }
  const float* coordinates() const { return coordinates_; }

  // The tile of a stack starts at its first entry's first point, and ends past that entry.
  bool is_stack() const { return __builtin_expect(is_stack_, false); }
  Stack stack() const { return Stack(params_, count_); }

  // Calls `body(first_point)` for every group.
  template <class Body>
  JAX_CANN_INLINE void for_each_first(Body body) const {
    const int64_t last_start = last_start_;
    for (int64_t first = 0; first < last_start; first += kLanes) body(first);
    body(last_start);
  }

  // Calls `body(group, first_point, coordinates)`.
  template <class Body>
  JAX_CANN_INLINE void for_each(GroupSet groups, Body body) const {
    const float* const all = coordinates_;
    const int64_t last_start = last_start_;
    for (const int64_t group : groups) {
      const int64_t first = least(group * kLanes, last_start);
      Floats coordinates[S::kAxes];
      read_group<S>(all + first * S::kAxes, coordinates);
      body(group, first, coordinates);
    }
  }

 private:
  __attribute__((noinline)) const float* copy(Elements grid) {
    const int64_t used = count_ * S::kAxes;
    const bool swaps_axes = params_.swaps_axes;
    with_type(grid, [&](const auto* data) {
      for (int64_t i = 0; i < used; i += kLanes) {
        prefetch(data, i + kGridAhead<S> * S::kAxes);
        const Floats given = load_first(data + i, used - i);
        store(copy_ + i, swaps_axes ? swap_axes(given) : given);
      }
    });
    using Point = std::array<float, S::kAxes>;
    const Point last = read_as<Point>(copy_ + used - S::kAxes);
    for (int64_t i = count_; i < last_start_ + kLanes; ++i) write_as(copy_ + i * S::kAxes, last);
    return copy_;
  }

  const GridSample& params_;
  bool is_stack_;
  int64_t count_;
  int64_t last_start_;
  const float* coordinates_;
  float copy_[S::kTilePoints * S::kAxes];
};

}  // namespace jax_cann::JAX_CANN_ISA::grid_sample
