// From a coordinate to the taps along one axis. The pixel arithmetic is that of
// jax_cann/_ops/grid_sample/locate.py, step for step, so every lowering picks the same taps.
#pragma once

#include <cmath>

#include "cuda/device.h"
#include "geometry/axis.h"

namespace jax_cann::cuda {

struct Position {
  float pixel;  // fits an int32, with room for the taps around it
  float rate;   // its derivative in the coordinate
};

JAX_CANN_DEVICE_RARELY float exact_remainder(float a, float period) { return fmodf(a, period); }

JAX_CANN_DEVICE float to_pixel(const Axis& axis, float coordinate) {
  return (coordinate + axis.offset) * axis.scale - axis.shift;
}

// Of a finite coordinate. Both ways are exact, however far out it lies.
JAX_CANN_DEVICE Position reflect(const Axis& axis, float coordinate) {
  if (axis.normalized) {
    const float turn = fmaf(rintf(coordinate * 0.25f), -4.0f, coordinate);
    return {to_pixel(axis, fmaxf(fminf(turn, 2 - turn), -2 - turn)),
            fabsf(turn) > 1 ? -axis.scale : axis.scale};
  }
  const float span = static_cast<float>(axis.size - axis.align_corners);
  if (span == 0) return {0, 0};
  const float low = axis.align_corners ? 0.0f : -0.5f, high = low + span;
  Position at = {fabsf(coordinate) < 2 * span ? coordinate : exact_remainder(coordinate, 2 * span),
                 1};
  if (at.pixel < low) at = {2 * low - at.pixel, -at.rate};
  if (at.pixel > high) at = {2 * high - at.pixel, -at.rate};
  return at;
}

// Bicubic taps are padded one by one, so its position may lie outside the image.
template <int kWidth>
JAX_CANN_DEVICE Position position_of(const Axis& axis, float coordinate) {
  Position at = {to_pixel(axis, coordinate), axis.scale};
  const bool fits = fabsf(at.pixel) <= kLargestIndex, is_finite = fabsf(at.pixel) < INFINITY;
  if (axis.padding == Padding::kZeros) return {fits ? at.pixel : kOutside, at.rate};
  if (!is_finite) return {axis.padding == Padding::kBorder && at.pixel > 0 ? axis.last : 0, 0};
  if (axis.padding == Padding::kWrap)
    return {fits ? at.pixel : exact_remainder(at.pixel, static_cast<float>(axis.size)), at.rate};
  if (axis.padding == Padding::kReflection) at = reflect(axis, coordinate);
  const float low = kWidth == 4 ? kOutside : 0,
              high = kWidth == 4 ? fminf(axis.last + 3, kLargestIndex) : axis.last;
  return {fminf(fmaxf(at.pixel, low), high), at.pixel > low && at.pixel < high ? at.rate : 0};
}

// Each tap's pixel along the axis. One that is not below the axis's size is outside.
template <int kWidth>
JAX_CANN_DEVICE void find_taps(const Axis& axis, float pixel, uint32_t (&taps)[kWidth]) {
  const int32_t last = axis.size - 1;
  int32_t first = static_cast<int32_t>(kWidth == 1 ? rintf(pixel) : floorf(pixel)) - kWidth / 4;
  if (axis.padding == Padding::kWrap) {
    first %= axis.size;
    if (first < 0) first += axis.size;
    JAX_CANN_UNROLL_ALL
    for (int k = 0; k < kWidth; ++k, first = first == last ? 0 : first + 1) taps[k] = first;
    return;
  }
  JAX_CANN_UNROLL_ALL
  for (int k = 0; k < kWidth; ++k) {
    int32_t tap = first + k;
    if (kWidth == 4 && axis.padding == Padding::kReflection) {
      const auto off_first = [&](int32_t i) { return i < 0 ? -i - !axis.align_corners : i; };
      // On an axis of two pixels a tap can bounce off both ends.
      tap = off_first(last - off_first(last - off_first(tap)));
    }
    // On the last pixel, a linear point's second tap stays outside.
    if (axis.padding != Padding::kZeros && (kWidth == 4 || k == 0))
      tap = tap < 0 ? 0 : tap > last ? last : tap;
    taps[k] = tap;
  }
}

// The weights at `t` past a pixel, and their derivatives in it.
template <int kWidth>
JAX_CANN_DEVICE void weigh(float t, float (&weights)[kWidth], float (&slopes)[kWidth]) {
  [[maybe_unused]] const float u = 1 - t;
  if constexpr (kWidth == 1) {
    weights[0] = 1, slopes[0] = 0;
  } else if constexpr (kWidth == 2) {
    weights[0] = u, slopes[0] = -1;
    weights[1] = t, slopes[1] = 1;
  } else {
    constexpr float kA = -0.75f;
    const auto near = [](float d) { return fmaf(fmaf(kA + 2, d, -(kA + 3)), d * d, 1); };
    const auto near_slope = [](float d) { return fmaf(3 * (kA + 2), d, -2 * (kA + 3)) * d; };
    weights[0] = kA * t * u * u, slopes[0] = kA * u * (u - 2 * t);
    weights[1] = near(t), slopes[1] = near_slope(t);
    weights[2] = near(u), slopes[2] = -near_slope(u);
    weights[3] = kA * t * u * t, slopes[3] = kA * t * (2 * u - t);
  }
}

}  // namespace jax_cann::cuda
