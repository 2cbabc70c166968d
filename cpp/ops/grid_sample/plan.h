// A plan holds the taps of a tile of points. It is made once and serves every channel.
#pragma once

#include "ops/grid_sample/locate.h"
#include "simd/shuffle.h"

namespace jax_cann::JAX_CANN_ISA {

// The pixels that one point reads: kWidth along each of kAxes, numbered with x fastest.
template <int kAxesValue, int kWidthValue>
struct Stencil {
  static constexpr int kAxes = kAxesValue;
  static constexpr int kWidth = kWidthValue;
  static constexpr int kTaps = kWidth * kWidth * (kAxes == 3 ? kWidth : 1);
  // A tile's plan takes about a third of the first-level cache.
  static constexpr int kTilePoints = kTaps <= 4 ? 256 : kTaps <= 8 ? 128 : 64;
  static constexpr int kTileGroups = kTilePoints / kLanes;

  // A tap's place along `axis`.
  static constexpr int place(int tap, int axis) {
    return tap / (axis == 0 ? 1 : axis == 1 ? kWidth : kWidth * kWidth) % kWidth;
  }
};

template <class Body>
void with_stencil(const GridSample& params, Body&& body) {
  const bool flat = params.axes == 2;
  switch (params.interpolation) {
    case Interpolation::kNearest:
      return flat ? body(Stencil<2, 1>{}) : body(Stencil<3, 1>{});
    case Interpolation::kLinear:
      return flat ? body(Stencil<2, 2>{}) : body(Stencil<3, 2>{});
    case Interpolation::kCubic:
      return body(Stencil<2, 4>{});
  }
}

// Where a group of kLanes points reads.
template <class S>
struct Footprint {
  Ints pixel[S::kTaps];  // -1 outside the image
  Ints corner;           // the first tap's pixel, always inside
  bool is_box;           // every point's taps lie at the same distances from its corner
};

// A group's plan for values, and for the gradient in x.
template <class S>
struct Weights : Footprint<S> {
  Floats weight[S::kTaps];

  JAX_CANN_INLINE void weigh(const AxisTaps<S::kWidth> (&taps)[S::kAxes]) {
    JAX_CANN_UNROLL
    for (int tap = 0; tap < S::kTaps; ++tap) {
      Floats product = taps[0].weight[S::place(tap, 0)];
      JAX_CANN_UNROLL
      for (int axis = 1; axis < S::kAxes; ++axis) product *= taps[axis].weight[S::place(tap, axis)];
      weight[tap] = product;
    }
  }
};

// A group's plan for the gradient in the grid.
template <class S>
struct Slopes : Footprint<S> {
  Floats weight[S::kAxes][S::kWidth];
  Floats slope[S::kAxes][S::kWidth];
  Floats rate[S::kAxes];

  JAX_CANN_INLINE void weigh(const AxisTaps<S::kWidth> (&taps)[S::kAxes]) {
    JAX_CANN_UNROLL
    for (int axis = 0; axis < S::kAxes; ++axis) {
      rate[axis] = taps[axis].rate;
      JAX_CANN_UNROLL
      for (int k = 0; k < S::kWidth; ++k) {
        weight[axis][k] = taps[axis].weight[k];
        slope[axis][k] = taps[axis].slope[k];
      }
    }
  }
};

// Where some tap is inside the image.
template <class S>
JAX_CANN_INLINE Mask touches_image(const Footprint<S>& footprint) {
  Ints all_outside = footprint.pixel[0];
  JAX_CANN_UNROLL
  for (int tap = 1; tap < S::kTaps; ++tap) all_outside &= footprint.pixel[tap];
  return all_outside >= 0;
}

template <class S>
class Planner {
 public:
  explicit Planner(const GridSample& params)
      : params_(params), lines_ahead_(round_up(S::kTilePoints, params.sizes[0])) {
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
  template <class Group>
  __attribute__((noinline)) void plan(int64_t entry, Range points, Group* groups) const {
    Axis axes[S::kAxes];
    for (int axis = 0; axis < S::kAxes; ++axis) axes[axis] = axes_[axis];
    for_groups(entry, points, [&](const Floats(&coordinates)[S::kAxes]) JAX_CANN_INLINE_LAMBDA {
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
        place_interior(axes, taps, *groups);
        return groups++->weigh(taps);
      }
      JAX_CANN_UNROLL
      for (int axis = 0; axis < S::kAxes; ++axis)
        taps[axis] = locate<S::kWidth>(axes[axis], coordinates[axis]);
      place(axes, taps, *groups);
      groups++->weigh(taps);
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
  // A vector of boxes that starts below this pixel ends inside the plane.
  int64_t run_limit() const { return run_limit_; }
  // Whole lines, in pixels, that lie about a tile further on.
  int64_t lines_ahead() const { return lines_ahead_; }

 private:
  template <class Body>
  JAX_CANN_INLINE void for_groups(int64_t entry, Range points, Body body) const {
    const int64_t count = points.size();
    const int64_t first = params_.grid_batch.slice_of(entry) * params_.points + points.begin;
    const Elements grid = params_.grid + first * S::kAxes;
    const float* source = static_cast<const float*>(grid.data);
    float padded[S::kTilePoints * S::kAxes];
    if (grid.dtype != DType::kFloat32 || count % kLanes != 0) {
      const int64_t used = count * S::kAxes;
      with_type(grid, [&](const auto* data) {
        for (int64_t i = 0; i < used; i += kLanes) {
          prefetch(data, i + kStreamAhead * S::kAxes);
          store(padded + i, load_first(data + i, used - i));
        }
      });
      for (int64_t i = used; i < round_up(count, kLanes) * S::kAxes; ++i) {
        padded[i] = padded[used - S::kAxes + i % S::kAxes];
      }
      source = padded;
    }
    for (int64_t point = 0; point < count; point += kLanes) {
      prefetch_run(source, (point + kStreamAhead) * S::kAxes, kLanes * S::kAxes);
      Floats coordinates[S::kAxes];
      JAX_CANN_UNROLL
      for (int i = 0; i < S::kAxes; ++i)
        coordinates[i] = load(source + point * S::kAxes + i * kLanes);
      unzip(coordinates);
      body(coordinates);
    }
  }

  static JAX_CANN_INLINE void place_interior(const Axis (&axes)[S::kAxes],
                                             const AxisTaps<S::kWidth> (&taps)[S::kAxes],
                                             Footprint<S>& footprint) {
    Ints corner = taps[0].index[0];
    JAX_CANN_UNROLL
    for (int axis = 1; axis < S::kAxes; ++axis) corner += taps[axis].index[0] * axes[axis].stride;
    footprint.corner = corner;
    footprint.is_box = true;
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
    footprint.is_box = S::kWidth == 4 ? all(consecutive) : axes[0].size >= S::kWidth;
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
  int64_t run_limit_;
};

}  // namespace jax_cann::JAX_CANN_ISA
