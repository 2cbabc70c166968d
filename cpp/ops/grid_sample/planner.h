// Makes the plans of plan.h from the grid.
#pragma once

#include "ops/grid_sample/plan.h"
#include "simd/shuffle.h"

namespace jax_cann::JAX_CANN_ISA {

template <class S>
class Planner {
 public:
  explicit Planner(const GridSample& params)
      : params_(params), lines_ahead_(round_up(S::kTilePoints, params.sizes[0]) + params.sizes[0]) {
    for (int axis = 0; axis < S::kAxes; ++axis) axes_[axis] = axis_of(params, axis);
    for (int row = 0; row < kRows; ++row) {
      row_start_[row] = 0;
      for (int axis = 1; axis < S::kAxes; ++axis) {
        if (axes_[axis].size == 1) continue;
        row_start_[row] += int64_t{S::place(row * S::kWidth, axis)} * axes_[axis].stride;
      }
    }
    run_limit_ = most(params.pixels - row_start_[kRows - 1] - (S::kWidth - 1) - (kLanes - 1), 0);
  }

  // Plans up to S::kTilePoints points. Spare lanes of the last group repeat its last point.
  // Only plans for planes look for runs, and they leave out the `pixel` of interior groups.
  template <bool kForPlanes, class Group>
  __attribute__((noinline)) void plan(int64_t entry, Range points, Group* groups) const {
    Axis axes[S::kAxes];
    for (int axis = 0; axis < S::kAxes; ++axis) axes[axis] = axes_[axis];
    const int32_t run_limit = run_limit_;
    for_groups(entry, points, [&](const Floats(&coordinates)[S::kAxes]) JAX_CANN_INLINE_LAMBDA {
      Group& group = *groups++;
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
        place_interior<kForPlanes>(axes, run_limit, taps, group);
        return group.weigh(taps);
      }
      JAX_CANN_UNROLL
      for (int axis = 0; axis < S::kAxes; ++axis) {
        taps[axis] = locate<S::kWidth>(axes[axis], coordinates[axis]);
        if constexpr (S::kWidth == 4 && std::is_same_v<Group, Factors<S>>)
          fold_into_box(axes[axis], taps[axis]);
      }
      place(axes, taps, group);
      group.weigh(taps);
    });
  }

  // A range of pixels that holds every tap of these points.
  Range reach(int64_t entry, Range points) const {
    const Axis outer = axes_[S::kAxes - 1];
    Ints low = splat(INT32_MAX), high = splat(-1);
    for_groups(entry, points, [&](const Floats(&coordinates)[S::kAxes]) JAX_CANN_INLINE_LAMBDA {
      const auto taps = locate<S::kWidth>(outer, coordinates[S::kAxes - 1]);
      JAX_CANN_UNROLL
      for (int k = 0; k < S::kWidth; ++k) {
        low = min(low, taps.index[k]);
        high = max(high, taps.index[k]);
      }
    });
    Range lines = {low[0], high[0]};
    for (int lane = 1; lane < kLanes; ++lane) {
      lines = {least(lines.begin, low[lane]), most(lines.end, high[lane])};
    }
    return {lines.begin * outer.stride, (lines.end + 1) * outer.stride};
  }

  // In a box, the distance from the corner to each row of taps.
  static constexpr int kRows = S::kTaps / S::kWidth;
  int64_t row_start(int row) const { return row_start_[row]; }
  // Whole lines, in pixels, that lie about a tile further on, and one more for a flow that bends.
  int64_t lines_ahead() const { return lines_ahead_; }

 private:
  // The points' coordinates as float32 in whole groups: the grid itself, or a copy in `padded`.
  __attribute__((noinline)) const float* coordinates_of(int64_t entry, Range points,
                                                        float* padded) const {
    const int64_t count = points.size(), used = count * S::kAxes;
    const int64_t first = params_.grid_batch.slice_of(entry) * params_.points + points.begin;
    const Elements grid = params_.grid + first * S::kAxes;
    if (grid.dtype == DType::kFloat32 && count % kLanes == 0) return static_cast<float*>(grid.data);
    with_type(grid, [&](const auto* data) {
      for (int64_t i = 0; i < used; i += kLanes) {
        prefetch(data, i + kStreamAhead * S::kAxes);
        store(padded + i, load_first(data + i, used - i));
      }
    });
    for (int64_t i = used; i < round_up(count, kLanes) * S::kAxes; ++i) {
      padded[i] = padded[i - S::kAxes];
    }
    return padded;
  }

  template <class Body>
  JAX_CANN_INLINE void for_groups(int64_t entry, Range points, Body body) const {
    float padded[S::kTilePoints * S::kAxes];
    const float* source = coordinates_of(entry, points, padded);
    for (int64_t first = 0; first < points.size(); first += kLanes, source += kLanes * S::kAxes) {
      prefetch_run(source, kStreamAhead * S::kAxes, kLanes * S::kAxes);
      Floats coordinates[S::kAxes];
      load_unzipped(source, coordinates);
      body(coordinates);
    }
  }

  template <bool kForPlanes>
  static JAX_CANN_INLINE void place_interior(const Axis (&axes)[S::kAxes], int32_t run_limit,
                                             const AxisTaps<S::kWidth> (&taps)[S::kAxes],
                                             Footprint<S>& footprint) {
    Ints corner = taps[0].index[0];
    JAX_CANN_UNROLL
    for (int axis = 1; axis < S::kAxes; ++axis) corner += taps[axis].index[0] * axes[axis].stride;
    footprint.corner = corner;
    footprint.pattern = Pattern::kBox;
    if constexpr (kForPlanes && S::kWidth > 1) {
      const Ints starts = corner - lane_numbers();
      footprint.in_first_run = starts == starts[0];
      const Mask in_runs = footprint.in_first_run | (starts == starts[kLanes - 1]);
      footprint.pattern =
          all(in_runs & is_below(starts, run_limit)) ? Pattern::kRuns : Pattern::kBox;
    }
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

  static JAX_CANN_INLINE void place(const Axis (&axes)[S::kAxes],
                                    const AxisTaps<S::kWidth> (&taps)[S::kAxes],
                                    Footprint<S>& footprint) {
    Ints starts[S::kAxes][S::kWidth];
    Mask consecutive = splat(-1);
    JAX_CANN_UNROLL
    for (int axis = 0; axis < S::kAxes; ++axis) {
      const auto& index = taps[axis].index;
      JAX_CANN_UNROLL
      for (int k = 0; k < S::kWidth; ++k) {
        starts[axis][k] = axis == 0 ? index[k] : index[k] * axes[axis].stride;
      }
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
  Axis axes_[S::kAxes];
  int64_t row_start_[kRows];
  int64_t lines_ahead_;
  int32_t run_limit_;  // a run of boxes that starts below this pixel ends inside the plane
};

}  // namespace jax_cann::JAX_CANN_ISA
