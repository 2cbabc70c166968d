// Finds the taps of any group of points, with a mask for each tap that is outside.
#pragma once

#include <array>

#include "ops/grid_sample/geometry/survey.h"
#include "ops/grid_sample/geometry/tile_grid.h"

namespace jax_cann::JAX_CANN_ISA::grid_sample {

template <class S>
using Axes = std::array<Axis, S::kAxes>;

template <class S>
class Locator {
 public:
  explicit Locator(const GridSample& params, int32_t gap = 0)
      : params_(params),
        lookahead_(survey::flow_lookahead(params, S::kTilePoints)),
        is_cold_(params.plan.has(Path::kTapPrefetch)) {
    for (int axis = 0; axis < S::kAxes; ++axis) axes_[axis] = axis_of(params, axis, gap);
    for (int row = 0; row < kRows; ++row) {
      row_start_[row] = 0;
      for (int axis = 1; axis < S::kAxes; ++axis) {
        const int64_t line = least(S::place(row * S::kWidth, axis), axes_[axis].size - 1);
        row_start_[row] += line * axes_[axis].stride;
      }
    }
  }

  // Plans up to S::kTilePoints points. Spare lanes of the last group repeat its last point.
  template <class Group>
  void plan(int64_t entry, Range points, Group* groups) const {
    const TileGrid<S> grid(params_, entry, points, Tail::kRepeats);
    plan(grid, grid.groups(), groups);
  }

  // `groups` starts with the tile's group `first`.
  template <class Group>
  __attribute__((noinline)) void plan(const TileGrid<S>& grid, GroupSet chosen, Group* groups,
                                      int64_t first = 0) const {
    const Axes<S> axes = axes_;
    grid.for_each(chosen, [&](int64_t group, int64_t, auto& point) JAX_CANN_INLINE_LAMBDA {
      plan_group(axes, point, groups[group - first]);
    });
    if (!grid.is_stack()) return;
    const Stack stack = grid.stack();
    for (const int64_t group : chosen)
      move(groups[group - first], stack.starts(grid.first_of(group)));
  }

  template <class Group>
  void plan_one(const TileGrid<S>& grid, int64_t group, Group& taps) const {
    plan(grid, {uint64_t{1} << group}, &taps, group);
  }

  // Those of `groups` with a point at an edge or outside. The others' boxes hold only taps.
  __attribute__((noinline)) GroupSet at_edges(const TileGrid<S>& grid, GroupSet groups) const {
    grid.for_each(groups, [&](int64_t group, int64_t, auto& point) JAX_CANN_INLINE_LAMBDA {
      Mask interior = splat(-1);
      JAX_CANN_UNROLL
      for (int axis = 0; axis < S::kAxes; ++axis)
        interior &= is_interior<S::kWidth>(axes_[axis], to_pixel(axes_[axis], point[axis]));
      if (all(interior)) groups.remove(group);
    });
    return groups;
  }

  // A range of pixels that holds the box of each of these points.
  Range reach(int64_t entry, Range points) const {
    const Axis outer = axes_[S::kAxes - 1];
    Ints low = splat(INT32_MAX), high = splat(-1);
    const TileGrid<S> grid(params_, entry, points, Tail::kOverlaps);
    grid.for_each(grid.groups(), [&](int64_t, int64_t, auto& point) JAX_CANN_INLINE_LAMBDA {
      const auto taps = locate<S::kWidth>(outer, point[S::kAxes - 1]);
      JAX_CANN_UNROLL
      for (int k = 0; k < S::kWidth; ++k) {
        low = min(low, taps.index[k]);
        high = max(high, taps.index[k]);
      }
    });
    // A box at an edge slides into the image, past the point's taps.
    Range lines = {most(outer.size - S::kWidth, 0), least(S::kWidth, outer.size) - 1};
    for (int lane = 0; lane < kLanes; ++lane) {
      lines = {least(lines.begin, low[lane]), most(lines.end, high[lane])};
    }
    return {lines.begin * outer.stride, (lines.end + 1) * outer.stride};
  }

  const Axes<S>& axes() const { return axes_; }

  // In a box, the distance from the corner to each row of taps. A short axis repeats its last.
  static constexpr int kRows = S::kTaps / S::kWidth;
  int64_t row_start(int row) const { return row_start_[row]; }
  // From a point's pixel to the one to prefetch. At first, this is for a flow.
  int64_t ahead() const { return lookahead_.pixels; }
  void look_ahead(survey::Lookahead lookahead) { lookahead_ = lookahead; }
  // Whether to prefetch the very taps of later groups instead.
  bool is_cold() const { return is_cold_; }
  // The same for an image with its channels last.
  bool has_far_rows() const { return lookahead_.jumps_far || is_cold(); }

 private:
  template <class Group>
  static JAX_CANN_INLINE void plan_group(const Axes<S>& axes, const Floats (&coordinates)[S::kAxes],
                                         Group& group) {
    constexpr bool kForPlanes = std::is_same_v<Group, Factors<S>>;
    Floats pixels[S::kAxes];
    Mask interior = splat(-1);
    JAX_CANN_UNROLL
    for (int axis = 0; axis < S::kAxes; ++axis) {
      pixels[axis] = to_pixel(axes[axis], coordinates[axis]);
      interior &= is_interior<S::kWidth>(axes[axis], pixels[axis]);
    }
    AxisTaps<S::kWidth> taps[S::kAxes];
    if (all(interior)) {
      JAX_CANN_UNROLL
      for (int axis = 0; axis < S::kAxes; ++axis)
        taps[axis] = locate_interior<S::kWidth>(axes[axis], pixels[axis]);
      place_interior<kForPlanes>(axes, taps, group);
      return group.weigh(taps);
    }
    bool is_folded[S::kAxes] = {};
    JAX_CANN_UNROLL
    for (int axis = 0; axis < S::kAxes; ++axis) {
      // Most groups meet only one edge.
      if (S::kWidth == 4 && all(is_interior<S::kWidth>(axes[axis], pixels[axis]))) {
        taps[axis] = locate_interior<S::kWidth>(axes[axis], pixels[axis]);
        continue;
      }
      if constexpr (S::kWidth == 4) {
        constexpr Folding kFolding = std::is_same_v<Group, Weights<S>> ? Folding::kNone
                                     : kForPlanes                      ? Folding::kWeights
                                                                       : Folding::kSlopes;
        is_folded[axis] = locate_cubic<kFolding>(axes[axis], coordinates[axis], taps[axis]);
      } else {
        taps[axis] = locate<S::kWidth>(axes[axis], coordinates[axis]);
      }
    }
    place(axes, taps, is_folded, group);
    group.weigh(taps);
  }

  template <class Group>
  static JAX_CANN_INLINE void move(Group& group, Ints pixels) {
    group.corner += pixels;
    if (std::is_same_v<Group, Factors<S>> && group.is_interior()) return;
    JAX_CANN_UNROLL
    for (Ints& each : group.pixel) each += pixels & (each >= 0);
  }

  // Values from planes need no `pixel` in the interior.
  template <bool kForPlanes>
  static JAX_CANN_INLINE void place_interior(const Axes<S>& axes,
                                             const AxisTaps<S::kWidth> (&taps)[S::kAxes],
                                             Footprint<S>& footprint) {
    Ints corner = taps[0].index[0];
    JAX_CANN_UNROLL
    for (int axis = 1; axis < S::kAxes; ++axis) corner += taps[axis].index[0] * axes[axis].stride;
    footprint.corner = corner;
    footprint.pattern = Pattern::kBox;
    if constexpr (kForPlanes) return;
    JAX_CANN_UNROLL
    for (int tap = 0; tap < S::kTaps; ++tap) {
      Ints pixel = corner;
      JAX_CANN_UNROLL
      for (int axis = S::kAxes - 1; axis > 0; --axis)
        pixel += S::place(tap, axis) * axes[axis].stride;
      footprint.pixel[tap] = pixel + S::place(tap, 0);
    }
  }

  static JAX_CANN_INLINE void place(const Axes<S>& axes,
                                    const AxisTaps<S::kWidth> (&taps)[S::kAxes],
                                    const bool (&is_folded)[S::kAxes], Footprint<S>& footprint) {
    Ints starts[S::kAxes][S::kWidth];
    Mask consecutive = splat(-1);
    JAX_CANN_UNROLL
    for (int axis = 0; axis < S::kAxes; ++axis) {
      const auto& index = taps[axis].index;
      JAX_CANN_UNROLL
      for (int k = 0; k < S::kWidth; ++k) {
        starts[axis][k] = axis == 0 ? index[k] : index[k] * axes[axis].stride;
      }
      if (axis == 0 || (axes[axis].size > 1 && !is_folded[axis]))
        consecutive &= index[S::kWidth - 1] - index[0] == S::kWidth - 1;
    }
    const bool may_jump = S::kWidth == 4 || axes[0].padding == Padding::kWrap;
    const bool is_box = may_jump ? all(consecutive) : axes[0].size >= S::kWidth;
    footprint.pattern = is_box ? Pattern::kEdgeBox : Pattern::kScattered;
    JAX_CANN_UNROLL
    for (int tap = 0; tap < S::kTaps; ++tap) {
      Ints pixel = {};
      Mask outside = {};
      JAX_CANN_UNROLL
      for (int axis = S::kAxes - 1; axis >= 0; --axis) {
        pixel += starts[axis][S::place(tap, axis)];
        outside |= taps[axis].outside[S::place(tap, axis)];
      }
      if (tap == 0) footprint.corner = pixel;
      footprint.pixel[tap] = pixel | outside;
    }
  }

  const GridSample& params_;
  Axes<S> axes_;
  int64_t row_start_[kRows];
  survey::Lookahead lookahead_;
  bool is_cold_;
};

}  // namespace jax_cann::JAX_CANN_ISA::grid_sample
