// Reading the taps of a plan from an image.
#pragma once

#include "ops/grid_sample/planner.h"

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
  JAX_CANN_INLINE explicit Corners(const Ints& corner) {
    JAX_CANN_UNROLL
    for (int lane = 0; lane < kLanes; ++lane)
      pixel[lane] = reinterpret_cast<const uint32_t*>(&corner)[lane];
  }

  uint32_t pixel[kLanes];
};

// Calls `body(row, start)` for each row of a box, whose first taps lie at `start` plus the corners.
template <class S, class T, class Body>
JAX_CANN_INLINE void for_each_row(const Planner<S>& planner, int64_t corner, const T* plane,
                                  Body body) {
  JAX_CANN_UNROLL
  for (int row = 0; row < Planner<S>::kRows; ++row) {
    const T* start = row == 0 ? plane : plane + planner.row_start(row);
    // Hides the sum, or the compiler keeps a pointer for each row and lane, and spills them.
    asm("" : "+r"(start));
    // Most grids come back for the next lines of each slice.
    if (row % S::kWidth == S::kWidth - 1) prefetch(start + corner, planner.lines_ahead());
    body(row, start);
  }
}

template <class T>
__attribute__((noinline)) void gather_taps(const Ints* pixels, int taps, const T* plane,
                                           Floats* values) {
  for (int tap = 0; tap < taps; ++tap) {
    uint32_t inside[kLanes];
    write_as(inside, max(pixels[tap], Ints{}));
    gather<1>([&](int lane) JAX_CANN_INLINE_LAMBDA { return plane + inside[lane]; }, values + tap);
  }
}

// For a channels-first image, with one point in each lane. Calls `body(fetch, is_interior)`, where
// `fetch(plane, use)` calls `use(tap, values)` for each of the group's taps. `is_interior` is a
// constant, for a body that is worth compiling twice (kTellsInterior). Values of taps outside the
// image are arbitrary.
template <bool kTellsInterior = true, class S, class Body>
JAX_CANN_INLINE void with_fetcher(const Planner<S>& planner, const Footprint<S>& footprint,
                                  Body body) {
  if constexpr (S::kWidth > 1 && S::kTaps <= 16) {
    if (footprint.pattern == Pattern::kRuns) {
      // Two plain loads fetch a tap.
      const int64_t first = footprint.corner[0],
                    second = footprint.corner[kLanes - 1] - (kLanes - 1);
      const Mask in_first = footprint.in_first_run;
      return body(
          [&](const auto* plane, auto use) JAX_CANN_INLINE_LAMBDA {
            for_each_row(planner, first, plane, [&](int row, auto* start) JAX_CANN_INLINE_LAMBDA {
              JAX_CANN_UNROLL
              for (int k = 0; k < S::kWidth; ++k) {
                const Floats before = load(start + first + k), after = load(start + second + k);
                use(row * S::kWidth + k, select(in_first, before, after));
              }
            });
          },
          std::true_type{});
    }
  }
  if constexpr (S::kWidth > 1) {
    // The seam of a panorama, an image narrower than the stencil, or an unfolded bicubic edge.
    if (!footprint.is_box()) {
      return body(
          [&](const auto* plane, auto use) JAX_CANN_INLINE_LAMBDA {
            Floats values[S::kTaps];
            gather_taps(footprint.pixel, S::kTaps, plane, values);
            JAX_CANN_UNROLL
            for (int tap = 0; tap < S::kTaps; ++tap) use(tap, values[tap]);
          },
          std::false_type{});
    }
  }
  const Corners corners(footprint.corner);
  const auto fetch = [&](const auto* plane, auto use) JAX_CANN_INLINE_LAMBDA {
    for_each_row(
        planner, corners.pixel[0], plane, [&](int row, auto* start) JAX_CANN_INLINE_LAMBDA {
          Floats values[S::kWidth];
          gather<S::kWidth>(
              [&](int lane) JAX_CANN_INLINE_LAMBDA { return start + corners.pixel[lane]; }, values);
          JAX_CANN_UNROLL
          for (int k = 0; k < S::kWidth; ++k) use(row * S::kWidth + k, values[k]);
        });
  };
  kTellsInterior&& footprint.is_interior() ? body(fetch, std::true_type{})
                                           : body(fetch, std::false_type{});
}

}  // namespace jax_cann::JAX_CANN_ISA
