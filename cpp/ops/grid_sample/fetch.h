// Reading the taps of a plan from an image.
#pragma once

#include "ops/grid_sample/plan.h"

namespace jax_cann::JAX_CANN_ISA {

// Channels that share one pass over a plan. More would exceed the cache's associativity when
// planes are a power of two apart.
constexpr int64_t kPlanesPerPass = 4;

JAX_CANN_INLINE Floats zero_outside(Ints pixel, Floats value) {
  return keep_where(pixel >= 0, value);
}

// Asks for `channels` of each tap of one point, in a channels-last image.
template <class S, class T>
JAX_CANN_INLINE void prefetch_taps(const Footprint<S>& footprint, int64_t lane, const T* rows,
                                   int64_t stride, int64_t channels) {
  JAX_CANN_UNROLL
  for (int tap = 0; tap < S::kTaps; ++tap) {
    const bool shares_a_line = channels * sizeof(T) < 64 && S::place(tap, 0) > 0;
    if (!shares_a_line) prefetch_run(rows, footprint.pixel[tap][lane] * stride, channels);
  }
}

// A box's corners as scalars, which stay in registers from channel to channel.
struct Corners {
  template <class S>
  JAX_CANN_INLINE explicit Corners(const Footprint<S>& footprint) {
    JAX_CANN_UNROLL
    for (int lane = 0; lane < kLanes; ++lane)
      pixel[lane] = reinterpret_cast<const uint32_t*>(&footprint.corner)[lane];
  }

  uint32_t pixel[kLanes];
};

// Calls `body(row, at)` for each row of a box, where `at(lane)` is the address of its first tap.
template <class S, class T, class Body>
JAX_CANN_INLINE void for_each_row(const Planner<S>& planner, const Corners& corners, const T* plane,
                                  Body body) {
  JAX_CANN_UNROLL
  for (int row = 0; row < Planner<S>::kRows; ++row) {
    const T* start = row == 0 ? plane : plane + planner.row_start(row);
    // Hides the sum, or the compiler keeps a pointer for each row and lane, and spills them.
    asm("" : "+r"(start));
    // Most grids come back for the next lines of each slice.
    if (row % S::kWidth == S::kWidth - 1) prefetch(start + corners.pixel[0], planner.lines_ahead());
    body(row, [&](int lane) JAX_CANN_INLINE_LAMBDA { return start + corners.pixel[lane]; });
  }
}

// For a channels-first image, with one point in each lane.
// Calls `body(fetch)`, where `fetch(plane, use)` calls `use(tap, values)` for each of the group's
// taps. Values of taps outside the image are arbitrary.
template <class S, class Body>
JAX_CANN_INLINE void with_fetcher(const Planner<S>& planner, const Footprint<S>& footprint,
                                  Body body) {
  if constexpr (S::kWidth <= 2) {
    // Under a smooth flow the points step from pixel to pixel, with a jump now and then. With at
    // most one jump, two plain loads fetch a tap.
    const Ints starts = footprint.corner - lane_numbers();
    const int64_t first = footprint.corner[0], second = footprint.corner[kLanes - 1] - (kLanes - 1);
    const Mask in_first = starts == static_cast<int32_t>(first);
    if (footprint.is_box && all(in_first | (starts == static_cast<int32_t>(second))) &&
        second >= 0 && most(first, second) < planner.run_limit()) {
      return body([&](const auto* plane, auto use) JAX_CANN_INLINE_LAMBDA {
        JAX_CANN_UNROLL
        for (int tap = 0; tap < S::kTaps; ++tap) {
          const auto* start =
              plane + (tap < S::kWidth ? 0 : planner.row_start(tap / S::kWidth)) + tap % S::kWidth;
          if (tap % (S::kWidth * S::kWidth) == S::kWidth * S::kWidth - 1)
            prefetch(start + first, planner.lines_ahead());
          const Floats before = load(start + first), after = load(start + second);
          use(tap, in_first ? before : after);
        }
      });
    }
  }
  if (footprint.is_box) {
    const Corners corners(footprint);
    return body([&](const auto* plane, auto use) JAX_CANN_INLINE_LAMBDA {
      for_each_row(planner, corners, plane, [&](int row, auto at) JAX_CANN_INLINE_LAMBDA {
        Floats values[S::kWidth];
        gather<S::kWidth>(at, values);
        JAX_CANN_UNROLL
        for (int k = 0; k < S::kWidth; ++k) use(row * S::kWidth + k, values[k]);
      });
    });
  }
  uint32_t pixels[S::kTaps][kLanes];
  for (int tap = 0; tap < S::kTaps; ++tap) write_as(pixels[tap], max(footprint.pixel[tap], Ints{}));
  body([&](const auto* plane, auto use) JAX_CANN_INLINE_LAMBDA {
    JAX_CANN_UNROLL
    for (int tap = 0; tap < S::kTaps; ++tap) {
      Floats values;
      gather<1>([&](int lane) JAX_CANN_INLINE_LAMBDA { return plane + pixels[tap][lane]; },
                &values);
      use(tap, values);
    }
  });
}

}  // namespace jax_cann::JAX_CANN_ISA
