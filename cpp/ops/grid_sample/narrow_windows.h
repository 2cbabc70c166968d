// Bilinear windows in a channels-last image of two or three channels. A group's rows are kChannels
// vectors, its parts. Each is like a window in a plane whose pixels lie kChannels apart, once every
// lane has the lean of its own point.
#pragma once

#include "ops/grid_sample/walk.h"
#include "ops/grid_sample/windows.h"

namespace jax_cann::JAX_CANN_ISA {

template <class S>
constexpr bool kHasNarrowWindows = kHasWindows<S> && S::kWidth == 2;

// Four channels fill their quads already. Windows need rows with no gaps, and 32-bit offsets.
template <class S>
bool suits_narrow_windows(const Job<S>& job) {
  const int64_t channels = job.params.channels;
  return kHasNarrowWindows<S> && channels < 4 && job.x.point_stride == channels &&
         job.y.point_stride == channels && job.params.pixels <= INT32_MAX / 4;
}

template <int kChannels, class S>
JAX_CANN_INLINE WindowRows rows_of_narrow_windows(const Planner<S>& planner) {
  const WindowRows pixels = rows_of_windows(planner);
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

}  // namespace jax_cann::JAX_CANN_ISA
