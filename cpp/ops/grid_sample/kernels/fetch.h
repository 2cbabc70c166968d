// Reading the taps of a plan from an image.
#pragma once

#include "ops/grid_sample/geometry/locator.h"

namespace jax_cann::JAX_CANN_ISA::grid_sample {

JAX_CANN_INLINE Floats zero_outside(Ints pixel, Floats value) {
  return keep_where(pixel >= 0, value);
}

// A box's corners as scalars, which stay in registers from channel to channel.
struct Corners {
  JAX_CANN_INLINE explicit Corners(const uint32_t* corners) {
    JAX_CANN_UNROLL
    for (int lane = 0; lane < kLanes; ++lane) pixel[lane] = corners[lane];
  }
  JAX_CANN_INLINE explicit Corners(const Ints& corner)
      : Corners(reinterpret_cast<const uint32_t*>(&corner)) {}

  // Or the compiler scales them ahead of the loop over channels, where addressing does it for free.
  JAX_CANN_INLINE void hide() {
    if constexpr (kLanes > 8) return;
    JAX_CANN_UNROLL
    for (uint64_t& each : pixel) asm("" : "+r"(each));
  }

  uint64_t pixel[kLanes];
};

// Calls `body(row, start)` for each row of a box, whose first taps lie at `start` plus the corners.
template <class S, class T, class Body>
JAX_CANN_INLINE void for_each_row(const Locator<S>& locator, const Corners& corners, const T* plane,
                                  Body body) {
  JAX_CANN_UNROLL
  for (int row = 0; row < Locator<S>::kRows; ++row) {
    const T* start = row == 0 ? plane : plane + locator.row_start(row);
    // Hides the sum, or the compiler keeps a pointer for each row and lane, and spills them.
    asm("" : "+r"(start));
    // A turned or shrinking grid meets several cache lines within a group, and each one that is
    // left out stalls it. So some lanes prefetch their last rows, and others their first.
    constexpr int kStep = least(kLanes / 2, S::kAxes == 2 ? 4 : 8);
    JAX_CANN_UNROLL
    for (int lane = 0; lane < kLanes; lane += kStep) {
      if (row % S::kWidth == (lane / kStep % 2 == 0 ? S::kWidth - 1 : 0))
        prefetch<Cache::kSecond>(start + corners.pixel[lane], locator.ahead());
    }
    body(row, start);
  }
}

// For a channels-first image, with one point in each lane, `fetcher(plane, use)` calls
// `use(tap, values)` for each of a group's taps.
template <class S>
class BoxFetcher {
 public:
  JAX_CANN_INLINE BoxFetcher(const Locator<S>& locator, const Ints& corner)
      : locator_(locator), corner_(corner), corners_(corner) {}

  template <class T, class Use>
  JAX_CANN_INLINE void operator()(const T* plane, Use use) {
    if constexpr (kLanes == 16 && S::kWidth == 2 && std::is_same_v<T, float>) {
      return fetch_pairs(plane, use);
    }
    corners_.hide();
    const auto fetch_row = [&](int row, const T* start) JAX_CANN_INLINE_LAMBDA {
      Floats values[S::kWidth];
      gather<S::kWidth>(
          [&](int lane) JAX_CANN_INLINE_LAMBDA { return start + corners_.pixel[lane]; }, values);
      JAX_CANN_UNROLL
      for (int k = 0; k < S::kWidth; ++k) use(row * S::kWidth + k, values[k]);
    };
    for_each_row(locator_, corners_, plane, fetch_row);
  }

 private:
  template <class T, class Use>
  JAX_CANN_INLINE void fetch_pairs(const T* plane, Use use) const {
    const T* starts[Locator<S>::kRows];
    for_each_row(locator_, corners_, plane,
                 [&](int row, const T* start) JAX_CANN_INLINE_LAMBDA { starts[row] = start; });
    Floats pairs[Locator<S>::kRows][2];
    gather_pairs_of_rows(starts, reinterpret_cast<const uint32_t*>(&corner_), pairs);
    JAX_CANN_UNROLL
    for (int tap = 0; tap < S::kTaps; ++tap) use(tap, pairs[tap / 2][tap % 2]);
  }

  const Locator<S>& locator_;
  const Ints& corner_;
  Corners corners_;
};

template <class T>
__attribute__((noinline)) void gather_taps(const Ints* pixels, int taps, const T* plane,
                                           Floats* values) {
  for (int tap = 0; tap < taps; ++tap) {
    uint32_t inside[kLanes];
    write_as(inside, max(pixels[tap], Ints{}));
    gather<1>([&](int lane) JAX_CANN_INLINE_LAMBDA { return plane + inside[lane]; }, values + tap);
  }
}

// Calls `body(fetcher)`. Values of taps outside the image are arbitrary.
template <class S, class Body>
JAX_CANN_INLINE void with_fetcher(const Locator<S>& locator, const Footprint<S>& footprint,
                                  Body body) {
  if (footprint.is_box()) return body(BoxFetcher<S>(locator, footprint.corner));
  // The seam of a panorama, or an image narrower than the stencil.
  body([&](const auto* plane, auto use) JAX_CANN_INLINE_LAMBDA {
    Floats values[S::kTaps];
    gather_taps(footprint.pixel, S::kTaps, plane, values);
    JAX_CANN_UNROLL
    for (int tap = 0; tap < S::kTaps; ++tap) use(tap, values[tap]);
  });
}

}  // namespace jax_cann::JAX_CANN_ISA::grid_sample
