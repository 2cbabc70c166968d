// Bilinear windows in a channels-last image of two or three channels. A group's rows are kChannels
// vectors, its parts. Each is like a window in a plane whose pixels lie kChannels apart, once every
// lane has the lean of its own point.
#pragma once

#include "ops/grid_sample/kernels/fetch_windows.h"

namespace jax_cann::JAX_CANN_ISA::grid_sample {

template <class S>
constexpr bool kHasRowWindows = kHasWindows<S> && S::kWidth == 2;

template <int kChannels, class S>
JAX_CANN_INLINE WindowRows rows_of_row_windows(const Locator<S>& locator) {
  const WindowRows pixels = rows_of_windows(locator);
  return {pixels.stride * kChannels, pixels.ahead * kChannels};
}

template <int kChannels, int kPart>
constexpr int point_of_lane(int lane) {
  return (kPart * kLanes + lane) / kChannels;
}

// Calls `body(part, first)`, where `first` counts the elements of the parts before.
template <int kChannels, int kPart = 0, class Body>
JAX_CANN_INLINE void for_each_part(const Window& window, Body body) {
  Window part;
  JAX_CANN_UNROLL
  for (int axis = 0; axis < 2; ++axis) {
    part.leans[axis] =
        shuffle<point_of_lane<kChannels, kPart>>(window.leans[axis], window.leans[axis]);
  }
  JAX_CANN_UNROLL
  for (int run = 0; run < kRunsPerVector; ++run) {
    const int piece = kPart * kRunsPerVector + run;
    part.runs[run] = window.runs[piece / kChannels] * kChannels + piece % kChannels * kRunLanes;
  }
  body(part, kPart * kLanes);
  if constexpr (kPart + 1 < kChannels) for_each_part<kChannels, kPart + 1>(window, body);
}

}  // namespace jax_cann::JAX_CANN_ISA::grid_sample
