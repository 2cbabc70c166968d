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

// For a channels-first image, with one point in each lane.
// Calls `body(fetch)`, where `fetch(plane, use)` calls `use(tap, values)` for each of the group's
// taps. Values of taps outside the image are arbitrary.
template <class S, class Body>
JAX_CANN_INLINE void with_fetcher(const Planner<S>& planner, const Footprint<S>& footprint,
                                  Body body) {
  if (footprint.is_box) {
    uint32_t corners[kLanes];
    JAX_CANN_UNROLL
    for (int lane = 0; lane < kLanes; ++lane) {
      corners[lane] = reinterpret_cast<const uint32_t*>(&footprint.corner)[lane];
    }
    return body([&](const auto* plane, auto use) JAX_CANN_INLINE_LAMBDA {
      JAX_CANN_UNROLL
      for (int row = 0; row < Planner<S>::kRows; ++row) {
        const auto* start = row == 0 ? plane : plane + planner.row_start(row);
        // Hides the sum, or the compiler keeps a pointer for each row and lane, and spills them.
        asm("" : "+r"(start));
        // Most grids come back for the next line of the image.
        if (row == Planner<S>::kRows - 1) prefetch(start + corners[0], planner.line_pixels());
        Floats values[S::kWidth];
        gather<S::kWidth>([&](int lane) JAX_CANN_INLINE_LAMBDA { return start + corners[lane]; },
                          values);
        JAX_CANN_UNROLL
        for (int k = 0; k < S::kWidth; ++k) use(row * S::kWidth + k, values[k]);
      }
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
