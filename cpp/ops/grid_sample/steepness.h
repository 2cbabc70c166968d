// When to sample by blocks.h: where the lines of a grid run down a large image.
#pragma once

#include <cmath>

#include "ops/grid_sample/planner.h"

namespace jax_cann::JAX_CANN_ISA {

constexpr int64_t kBlockSide = 32;

// The way along the image's lines that a steep grid's columns go.
enum class Steepness { kNone, kRightward, kLeftward };

// Only where a walk down the planes meets more pages than the processor keeps track of. More
// channels are repacked instead, and with the channels last, transposing y costs more than it
// saves.
inline bool can_gain_from_blocks(const GridSample& params) {
#if defined(JAX_CANN_SANITIZE)
  constexpr int64_t kKeptPages = 0;
#else
  constexpr int64_t kKeptPages = 2000;
#endif
  const bool is_planar = params.channels == 1 || !(params.x_channel_last || params.y_channel_last);
  return params.axes == 2 && is_planar && params.channels < 8 &&
         (params.channels + 1) * params.sizes[1] > kKeptPages && params.line_points >= kBlockSide &&
         params.points >= kBlockSide * params.line_points;
}

// Around the middle of the entry's grid, in pixels along `axis` for each step of `stride` points.
// NaN where the grid is far from straight. The grid has more than 16 lines and columns.
template <class S>
float pace_of(const GridSample& params, const Axes<S>& axes, int64_t entry, int axis,
              int64_t stride) {
  constexpr int64_t kSteps = 8;
  const int64_t width = params.line_points, middle = params.points / width / 2 * width + width / 2;
  float places[3];
  for (int i = 0; i < 3; ++i) {
    const int64_t point = middle + (i - 1) * kSteps * stride;
    places[i] = coordinate_of<S>(params, entry, point, axis) * axes[axis].scale;
  }
  const bool is_straight = std::abs(places[0] + places[2] - 2 * places[1]) < 4;
  return is_straight ? (places[2] - places[0]) / (2 * kSteps) : NAN;
}

// In pixels, from a point's taps to those `steps` strides further on. 0 if that is unknown.
template <class S>
int64_t pixels_ahead(const GridSample& params, const Axes<S>& axes, int64_t entry, int64_t stride,
                     int64_t steps) {
  int64_t ahead = 0;
  for (int i = 0; i < 2; ++i) {
    const float move = std::round(steps * pace_of<S>(params, axes, entry, i, stride));
    if (std::abs(move) < 1 << 16) ahead += static_cast<int64_t>(move) * axes[i].stride;
  }
  return ahead;
}

template <class S>
JAX_CANN_INLINE Steepness steepness_of(const GridSample& params, const Axes<S>& axes,
                                       int64_t entry) {
  if (!can_gain_from_blocks(params)) return Steepness::kNone;
  const auto pace = [&](int axis, int64_t stride) {
    return pace_of<S>(params, axes, entry, axis, stride);
  };
  const int64_t width = params.line_points;
  const float descent = std::abs(pace(1, 1));
  if (!(descent > 0.5f && descent > 1.5f * std::abs(pace(1, width)))) return Steepness::kNone;
  return pace(0, width) < 0 ? Steepness::kLeftward : Steepness::kRightward;
}

}  // namespace jax_cann::JAX_CANN_ISA
