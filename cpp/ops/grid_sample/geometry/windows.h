// Groups whose points step along a row at about a pixel each, as in optical flow. Each point then
// lies less than a pixel from its place in a straight run of pixels, and plain loads around that
// run hold every tap.
//
// Along an axis, a point reads the S::kWidth - 1 pixels centred on its place, and then one far
// pixel on the side that it leans to. Taps are numbered in that order.
#pragma once

#include "ops/grid_sample/geometry/locator.h"

namespace jax_cann::JAX_CANN_ISA::grid_sample {

template <class S>
constexpr bool kHasWindows = S::kAxes == 2 && S::kWidth > 1;

struct Window {
  Floats leans[2];                // from each point's place to the point, in pixels
  uint32_t runs[kRunsPerVector];  // the first pixel of each
  uint32_t first;                 // the group's first point in the tile
};

template <class S>
class Windows : public List<Window, S::kTileGroups> {
 public:
  // Returns the groups that it took. Their windows lie inside the image, so padding plays no part.
  JAX_CANN_INLINE GroupSet take(const Axes<S>& axes, const TileGrid<S>& grid, int64_t channels) {
    if constexpr (kHasWindows<S>) {
      if (may_be_flow(axes, grid.coordinates(), grid.count()))
        return find(axes, grid, least(channels * S::kWidth / 2, 4));
    }
    return {};
  }

  // Tries one group in each half of a tile.
  static JAX_CANN_INLINE bool may_be_flow(const Axes<S>& axes, const float* coordinates,
                                          int64_t count) {
    if (!kHasWindows<S> || count < kFewestPoints) return false;
    const auto is_straight = [&](int64_t point) JAX_CANN_INLINE_LAMBDA {
      const float *first = coordinates + 2 * point, *last = first + 2 * (kRunLanes - 1);
      return std::abs((last[0] - first[0]) * axes[0].scale - (kRunLanes - 1)) <
                 tuning::windows::kMostStrayPixels &&
             std::abs((last[1] - first[1]) * axes[1].scale) < tuning::windows::kMostStrayPixels;
    };
    return is_straight(count / 4) || is_straight(count / 8 * 5 + kRunLanes);
  }

 private:
  static constexpr int kTileRuns = S::kTilePoints / kRunLanes;
  static constexpr int kFewestPoints = most(kLanes * kRunLanes, tuning::windows::kFewestPoints);
  static constexpr float kMargin = S::kWidth / 2;
  // Up to here a float holds half pixels, so a lean picks the same taps as the Locator.
  static constexpr int32_t kLargestSize = 1 << 22;

  struct Places {
    float shifted[2][kTileRuns];  // of each run's first point, plus the axis's shift
    uint32_t pixels[kTileRuns];
  };

  // A window saves as much as `gain` / 2 misfits cost.
  __attribute__((noinline)) GroupSet find(const Axes<S>& axes, const TileGrid<S>& grid,
                                          int64_t gain) {
    const float highest[2] = {axes[0].last - kMargin - (kRunLanes - 1), axes[1].last - kMargin};
    if (min(highest[0], highest[1]) < kMargin || most(axes[0].size, axes[1].size) > kLargestSize) {
      return {};
    }
    Places places;
    const float* const coordinates = grid.coordinates();
    const int64_t runs = grid.count() / kLanes * kRunsPerVector;
    uint64_t likely = 0;
    for (int64_t next = 0; next < runs; next += kLanes) {
      const int64_t run = least(next, runs - kLanes);
      likely |= uint64_t{place_runs(axes, highest, coordinates, run, places)} << run;
    }

    GroupSet taken = groups_with_every_run(likely);
    const Floats steps = to_floats(lane_numbers() & (kRunLanes - 1));
    const Axis x = axes[0], y = axes[1];
    Window* window = this->begin();
    int64_t misfits = 0;
    for (const int64_t group : taken) {
      const int64_t run = group * kRunsPerVector;
      Floats points[2];
      read_group<S>(coordinates + group * kLanes * 2, points);
      const Floats lean_x =
          (points[0] + x.offset) * x.scale - (splat_runs(places.shifted[0] + run) + steps);
      const Floats lean_y = (points[1] + y.offset) * y.scale - splat_runs(places.shifted[1] + run);
      window->leans[0] = lean_x;
      window->leans[1] = lean_y;
      std::memcpy(window->runs, places.pixels + run, sizeof window->runs);
      window->first = static_cast<uint32_t>(group * kLanes);
      // Compared as integers, NaN is larger than any number.
      const Ints largest = max(bits_as<Ints>(abs(lean_x)), bits_as<Ints>(abs(lean_y)));
      if (__builtin_expect(all(largest - bits_as<int32_t>(1.0f)), true)) {
        ++window;
        continue;
      }
      taken.remove(group);
      if (++misfits > 2 + gain * (window - this->begin()) / 2) {
        // The grid is no flow here, so the other groups are not worth trying.
        taken.bits &= GroupSet::first(group + 1).bits;
        break;
      }
    }
    this->end_at(window);
    return taken;
  }

  // Places kLanes runs by their middle points. Returns a bit for each whose window is in the image.
  static JAX_CANN_INLINE uint32_t place_runs(const Axes<S>& axes, const float (&highest)[2],
                                             const float* coordinates, int64_t run,
                                             Places& places) {
    constexpr int kMiddle = kRunLanes / 2;
    const float* const source = coordinates + 2 * (run * kRunLanes + kMiddle);
    Floats middles[2], place[2];
    gather<2>([&](int i) JAX_CANN_INLINE_LAMBDA { return source + 2 * i * kRunLanes; }, middles);
    Mask is_inside = splat(-1);
    JAX_CANN_UNROLL
    for (int i = 0; i < 2; ++i) {
      const Axis& axis = axes[i];
      const float origin = axis.offset * axis.scale - axis.shift - (i == 0 ? kMiddle : 0);
      const Floats nearest = round(mul_add(middles[i], splat(axis.scale), splat(origin)));
      place[i] = clamp(nearest, splat(kMargin), splat(highest[i]));
      is_inside &= place[i] == nearest;
      store(places.shifted[i] + run, place[i] + axis.shift);
    }
    write_as(places.pixels + run, to_ints(place[0]) + to_ints(place[1]) * axes[1].stride);
    return sign_bits(is_inside);
  }

  static GroupSet groups_with_every_run(uint64_t runs) {
    if constexpr (kRunsPerVector == 1) return {runs};
    // Closes the gaps between the even bits, which double in width at each step.
    uint64_t groups = runs & runs >> 1;
    JAX_CANN_UNROLL
    for (int width = 1; width < 64; width *= 2) {
      groups &= ~uint64_t{0} / ((uint64_t{1} << width) + 1);
      if (width < 32) groups |= groups >> width;
    }
    return {groups};
  }
};

// Weights and slopes in a window's order of taps. A point that leans back is the mirror image of
// one that leans forward.
JAX_CANN_INLINE void weigh_lean(Floats lean, AxisTaps<2>& taps) {
  taps.weight[1] = abs(lean);
  taps.weight[0] = 1 - taps.weight[1];
  taps.slope[1] = flip_where_negative(lean, splat(1.0f));
  taps.slope[0] = -taps.slope[1];
}

JAX_CANN_INLINE void weigh_lean(Floats lean, AxisTaps<4>& taps) {
  weigh_cubic(abs(lean), taps);
  const auto mirror = [&](Floats(&values)[4]) JAX_CANN_INLINE_LAMBDA {
    const Floats before = select_negative(lean, values[2], values[0]);
    values[2] = select_negative(lean, values[0], values[2]);
    values[0] = before;
  };
  mirror(taps.weight);
  mirror(taps.slope);
  JAX_CANN_UNROLL
  for (Floats& slope : taps.slope) slope = flip_where_negative(lean, slope);
}

// Fills all but the footprint.
template <class S>
JAX_CANN_INLINE void weigh_window(const Axes<S>& axes, const Window& window, Slopes<S>& plan) {
  AxisTaps<S::kWidth> taps[2];
  JAX_CANN_UNROLL
  for (int axis = 0; axis < 2; ++axis) {
    weigh_lean(window.leans[axis], taps[axis]);
    taps[axis].rate = splat(axes[axis].scale);
  }
  plan.weigh(taps);
}

}  // namespace jax_cann::JAX_CANN_ISA::grid_sample
