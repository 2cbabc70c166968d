// Makes the plans of plan.h from the grid.
#pragma once

#include <array>

#include "ops/grid_sample/tile_grid.h"

namespace jax_cann::JAX_CANN_ISA {

template <class S>
using Axes = std::array<Axis, S::kAxes>;

// How many lines of this length lie about a tile further on, and one more for a flow that bends.
template <class S>
constexpr int64_t lines_ahead(int64_t length) {
  return ceil_div(S::kTilePoints, length) + 1;
}

// A guess at what later tiles will read.
struct Lookahead {
  int64_t pixels = 0;      // from a point's pixel to one of theirs
  bool is_flow = false;    // each point reads near the pixel of its own number
  bool jumps_far = false;  // from point to point, in a large image
  bool is_sparse = false;  // `pixels` leads to a later plane, where no two points share a line
};

template <class S>
class Planner {
 public:
  explicit Planner(const GridSample& params, int32_t gap = 0)
      : params_(params),
        lookahead_{lines_ahead<S>(params.sizes[0]) * params.sizes[0],
                   params.points == params.pixels} {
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

  template <class Group>
  __attribute__((noinline)) void plan(const TileGrid<S>& grid, GroupSet chosen,
                                      Group* groups) const {
    const Axes<S> axes = axes_;
    grid.for_each(chosen, [&](int64_t group, int64_t, auto& point)
                              JAX_CANN_INLINE_LAMBDA { plan_group(axes, point, groups[group]); });
    if (!grid.is_stack()) return;
    const Stack stack = grid.stack();
    for (const int64_t group : chosen) move(groups[group], stack.starts(grid.first_of(group)));
  }

  template <class Group>
  __attribute__((noinline)) void plan_one(const TileGrid<S>& grid, int64_t group,
                                          Group& plan) const {
    grid.for_each({uint64_t{1} << group},
                  [&](int64_t, int64_t, auto& point)
                      JAX_CANN_INLINE_LAMBDA { plan_group(axes_, point, plan); });
    if (grid.is_stack()) move(plan, grid.stack().starts(grid.first_of(group)));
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

  // Whether a line of the image is long enough for a row of taps to be read at once.
  bool has_room_for_box() const { return axes_[0].size >= S::kWidth; }

  // In a box, the distance from the corner to each row of taps. A short axis repeats its last.
  static constexpr int kRows = S::kTaps / S::kWidth;
  int64_t row_start(int row) const { return row_start_[row]; }
  // At first, these are for a flow.
  int64_t ahead() const { return lookahead_.pixels; }
  bool has_flow() const { return lookahead_.is_flow; }
  bool is_sparse() const { return lookahead_.is_sparse; }
  // A flow reads x nearly in order. Asking for all of it some lines early leaves no gaps where the
  // flow bends. This is the pixel to ask for at `point`, or 0 for other grids.
  int64_t lead(int64_t point) const {
    constexpr int64_t kLeadLines = 6;
    return has_flow() ? point + kLeadLines * axes_.back().stride : 0;
  }
  void look_ahead(Lookahead lookahead) { lookahead_ = lookahead; }
  // Whether to ask for the very taps of later groups. See scout.h.
  bool is_cold() const { return is_cold_; }
  // The same for an image with its channels last.
  bool has_far_rows() const { return lookahead_.jumps_far || is_cold(); }
  void expect_cold_taps(bool is_cold) { is_cold_ = is_cold; }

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
    if constexpr (std::is_same_v<Group, Factors<Bicubic>>) {
      if (axes[1].size == 1 && plan_line(axes, pixels, group)) return;
    }
    bool is_folded[S::kAxes] = {};
    JAX_CANN_UNROLL
    for (int axis = 0; axis < S::kAxes; ++axis) {
      // Most groups meet only one edge.
      if (S::kWidth == 4 && all(is_interior<S::kWidth>(axes[axis], pixels[axis]))) {
        taps[axis] = locate_interior<S::kWidth>(axes[axis], pixels[axis]);
        continue;
      }
      taps[axis] = locate<S::kWidth>(axes[axis], coordinates[axis]);
      if constexpr (S::kWidth == 4 && !std::is_same_v<Group, Weights<S>>)
        is_folded[axis] = fold_into_box<!kForPlanes>(axes[axis], taps[axis]);
    }
    place(axes, taps, is_folded, group);
    group.weigh(taps);
  }

  // In a signal every point is at an edge, but its four rows of taps fold into one number.
  static JAX_CANN_INLINE bool plan_line(const Axes<S>& axes, const Floats (&pixels)[2],
                                        Factors<Bicubic>& group) {
    const Floats distance = abs(pixels[1]);
    if (!all(is_interior<4>(axes[0], pixels[0]) & (distance < 1))) return false;
    AxisTaps<4> taps[2] = {locate_interior<4>(axes[0], pixels[0]), {}}, down;
    weigh_cubic(distance, down);
    taps[1].weight[0] = axes[1].padding == Padding::kZeros ? down.weight[1] : splat(1.0f);
    group.corner = taps[0].index[0];
    group.pattern = Pattern::kLine;
    group.weigh(taps);
    return true;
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
  Lookahead lookahead_;
  bool is_cold_ = false;
};

}  // namespace jax_cann::JAX_CANN_ISA
