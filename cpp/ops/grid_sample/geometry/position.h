// From grid coordinates to a position along one axis. The pixel arithmetic is that of
// jax_cann/_ops/grid_sample/locate.py, step for step, so both lowerings pick the same taps.
#pragma once

#include <array>
#include <cmath>

#include "ops/grid_sample/geometry/axes.h"
#include "simd/vector.h"

namespace jax_cann::JAX_CANN_ISA::grid_sample {

// Calls `body(padding)` with a constant.
template <class Body>
JAX_CANN_INLINE auto with_padding(Padding padding, Body body) {
  switch (padding) {
    case Padding::kZeros:
      return body(std::integral_constant<Padding, Padding::kZeros>{});
    case Padding::kBorder:
      return body(std::integral_constant<Padding, Padding::kBorder>{});
    case Padding::kReflection:
      return body(std::integral_constant<Padding, Padding::kReflection>{});
    default:
      return body(std::integral_constant<Padding, Padding::kWrap>{});
  }
}

// A copy whose padding the compiler knows, so that finding a position takes no branches.
template <Padding kPadding, size_t kAxes>
JAX_CANN_INLINE std::array<Axis, kAxes> padded(std::array<Axis, kAxes> axes) {
  JAX_CANN_UNROLL
  for (Axis& axis : axes) axis.padding = kPadding;
  return axes;
}

JAX_CANN_INLINE Floats to_pixel(const Axis& axis, Floats coordinate) {
  return (coordinate + axis.offset) * axis.scale - axis.shift;
}

struct Position {
  Floats pixel;  // fits an int32, with room for the taps around it
  Floats rate;   // its derivative in the coordinate
};

// Exact, and slow.
inline __attribute__((noinline, cold)) Floats remainders(Floats a, float period) {
  for (int lane = 0; lane < kLanes; ++lane) a[lane] = std::fmod(a[lane], period);
  return a;
}

// Moves the finite values that lie beyond `limit` to less than a period from 0.
JAX_CANN_INLINE Floats bring_near(Floats a, float limit, float period) {
  const Mask near = abs(a) <= limit;
  return __builtin_expect(all(near), true) ? a : near ? a : remainders(a, period);
}

// Reflects a position into the image. Both ways are exact, however far out it lies. Lanes that are
// not `finite` come out arbitrary.
JAX_CANN_INLINE Position reflect(const Axis& axis, Floats coordinate, Mask finite) {
  const Floats rate = splat(axis.scale);
  if (axis.normalized) {
    const Floats turn = mul_add(round(coordinate * 0.25f), splat(-4.0f), coordinate);
    return {to_pixel(axis, max(min(turn, 2 - turn), -2 - turn)), abs(turn) > 1 ? -rate : rate};
  }
  const float span = static_cast<float>(axis.size - axis.align_corners);
  if (span == 0) return {Floats{}, Floats{}};
  const float low = axis.align_corners ? 0.0f : -0.5f, high = low + span;
  Floats pixel = bring_near(keep_where(finite, coordinate), 2 * span - 1, 2 * span);
  const Mask before = pixel < low;
  pixel = before ? 2 * low - pixel : pixel;
  const Mask after = pixel > high;
  return {after ? 2 * high - pixel : pixel, (before ^ after) ? -rate : rate};
}

// Bicubic taps are padded one by one, so its position may lie outside the image.
template <int kWidth>
JAX_CANN_INLINE Position position_of(const Axis& axis, Floats coordinate) {
  const Floats zero = {}, outside = splat(kOutside), last = splat(axis.last);
  Floats pixel = to_pixel(axis, coordinate), rate = splat(axis.scale);
  if (axis.padding == Padding::kZeros) return {abs(pixel) <= kLargestIndex ? pixel : outside, rate};

  const Mask finite = is_finite(pixel);
  if (axis.padding == Padding::kReflection) {
    const Position reflected = reflect(axis, coordinate, finite);
    pixel = keep_where(finite, reflected.pixel);
    rate = reflected.rate;
  }
  if constexpr (kWidth == 4) {
    const Floats far = min(last + 3, splat(kLargestIndex));
    return {finite ? clamp(pixel, outside, far) : keep_where(pixel > 0, last),
            keep_where(finite & (pixel > outside) & (pixel < far), rate)};
  } else {
    return {clamp(pixel, zero, last), keep_where((pixel > 0) & (pixel < last), rate)};
  }
}

}  // namespace jax_cann::JAX_CANN_ISA::grid_sample
