// From grid coordinates to the taps along one axis. The pixel arithmetic is that of
// jax_cann/_ops/grid_sample/portable.py, step for step, so both lowerings pick the same taps.
#pragma once

#include <cmath>

#include "ops/grid_sample/params.h"
#include "simd/vector.h"

namespace jax_cann::JAX_CANN_ISA {

// The largest float that fits an int32.
constexpr float kLargestIndex = 2147483520.0f;

struct Axis {
  int32_t size;
  int32_t stride;
  // pixel = (coordinate + 1) * scale - shift
  float scale;
  float shift;
  // The last pixel, rounded up where a float cannot hold it.
  float last;
  // The same, or less, where a float cannot hold the pixels next to it.
  float exact_last;
  Padding padding;
  bool align_corners;
};

inline Axis axis_of(const GridSample& params, int index) {
  const int32_t size = params.sizes[index];
  int32_t stride = 1;
  for (int inner = 0; inner < index; ++inner) stride *= params.sizes[inner];
  float last = static_cast<float>(size - 1);
  if (static_cast<int64_t>(last) < size - 1) last = std::nextafter(last, INFINITY);
  return {size,
          stride,
          static_cast<float>(size - params.align_corners) / 2,
          params.align_corners ? 0.0f : 0.5f,
          last < kLargestIndex ? last : kLargestIndex,
          static_cast<float>(least(size - 1, 1 << 24)),
          params.padding,
          params.align_corners};
}

JAX_CANN_INLINE Floats to_pixel(const Axis& axis, Floats coordinate) {
  return (coordinate + 1) * axis.scale - axis.shift;
}

struct Position {
  Floats pixel;  // fits an int32, with room for the taps around it
  Floats rate;   // its derivative in the coordinate
};

// Bicubic taps are padded one by one, so its position may lie outside the image.
template <int kWidth>
JAX_CANN_INLINE Position position_of(const Axis& axis, Floats coordinate) {
  const Floats zero = {}, outside = splat(-4.0f), last = splat(axis.last);
  Floats pixel = to_pixel(axis, coordinate), rate = splat(axis.scale);
  if (axis.padding == Padding::kZeros) return {abs(pixel) <= kLargestIndex ? pixel : outside, rate};

  const Mask finite = is_finite(pixel);
  if (axis.padding == Padding::kReflection) {
    // Reflection has period 4 in the coordinate. Folding there is exact, however far out.
    const Floats turn = coordinate - 4 * round(coordinate * 0.25f);
    const Mask mirrored = abs(turn) > 1;
    pixel = keep_where(finite, to_pixel(axis, mirrored ? (turn > 0 ? 2 - turn : -2 - turn) : turn));
    rate = mirrored ? -rate : rate;
  }
  if constexpr (kWidth == 4) {
    const Floats near = clamp(pixel, outside, min(last + 3, splat(kLargestIndex)));
    return {finite ? near : keep_where(pixel > 0, last), keep_where(finite, rate)};
  } else {
    return {clamp(pixel, zero, last), keep_where((pixel > 0) & (pixel < last), rate)};
  }
}

template <int kWidth>
struct AxisTaps {
  Ints index[kWidth];  // always inside the image
  Mask outside[kWidth];
  Floats weight[kWidth];
  Floats slope[kWidth];  // the weight's derivative in the pixel; the slopes add up to 0
  Floats rate;
};

// The integer part of a position. Border and reflection never start past the last pixel.
JAX_CANN_INLINE Ints whole_pixel(const Axis& axis, Floats whole) {
  return min(to_ints(whole), splat(axis.padding == Padding::kZeros ? INT32_MAX : axis.size - 1));
}

JAX_CANN_INLINE void fill_taps(const Axis& axis, Floats pixel, AxisTaps<1>& taps) {
  const Ints nearest = whole_pixel(axis, round(pixel));
  taps.index[0] = clamp(nearest, Ints{}, splat(axis.size - 1));
  taps.outside[0] = taps.index[0] != nearest;
  taps.weight[0] = splat(1.0f);
  taps.slope[0] = Floats{};
}

// At an edge the pair of taps slides inside the image and trades weights, so that the two can
// always be fetched as neighbours.
JAX_CANN_INLINE void fill_taps(const Axis& axis, Floats pixel, AxisTaps<2>& taps) {
  const Floats whole = floor(pixel), above = pixel - whole, below = 1 - above;
  const Ints left = whole_pixel(axis, whole);
  const int32_t step = axis.size > 1;
  taps.index[0] = clamp(left, Ints{}, splat(axis.size - 1 - step));
  taps.index[1] = taps.index[0] + step;
  const Ints slide = left - taps.index[0];
  const Mask in_place = slide == 0;
  taps.outside[0] = (slide > 0) | (slide < -1);
  taps.outside[1] = (slide < 0) | (slide > 2 * step - 1);
  taps.weight[0] = in_place ? below : above;
  taps.weight[1] = in_place ? above : below;
  taps.slope[1] = in_place ? splat(1.0f) : splat(-1.0f);
  taps.slope[0] = -taps.slope[1];
}

JAX_CANN_INLINE Ints reflect_tap(const Axis& axis, Ints tap) {
  const int32_t edge_repeats = !axis.align_corners, last = axis.size - 1;
  const auto off_first = [&](Ints i) JAX_CANN_INLINE_LAMBDA { return max(i, -i - edge_repeats); };
  // On an axis of two pixels a tap can bounce off both ends.
  return off_first(last - off_first(last - off_first(tap)));
}

JAX_CANN_INLINE void weigh_cubic(Floats t, AxisTaps<4>& taps) {
  constexpr float kA = -0.75f;
  const Floats u = 1 - t;
  taps.weight[0] = kA * t * u * u;
  taps.weight[1] = mul_add(mul_add(t, splat(kA + 2), splat(-kA - 3)), t * t, splat(1.0f));
  taps.weight[2] = mul_add(mul_add(u, splat(kA + 2), splat(-kA - 3)), u * u, splat(1.0f));
  taps.weight[3] = kA * t * u * t;
  taps.slope[0] = kA * u * (1 - 3 * t);
  taps.slope[1] = (3 * (kA + 2) * t - 2 * (kA + 3)) * t;
  taps.slope[2] = (2 * (kA + 3) - 3 * (kA + 2) * u) * u;
  taps.slope[3] = kA * t * (3 * u - 1);
}

JAX_CANN_INLINE void fill_taps(const Axis& axis, Floats pixel, AxisTaps<4>& taps) {
  const Floats whole = floor(pixel);
  const Ints first = to_ints(whole) - 1;
  JAX_CANN_UNROLL
  for (int k = 0; k < 4; ++k) {
    const Ints tap =
        axis.padding == Padding::kReflection ? reflect_tap(axis, first + k) : first + k;
    taps.index[k] = clamp(tap, Ints{}, splat(axis.size - 1));
    taps.outside[k] = axis.padding == Padding::kZeros ? taps.index[k] != tap : Mask{};
  }
  weigh_cubic(pixel - whole, taps);
}

template <int kWidth>
JAX_CANN_INLINE AxisTaps<kWidth> locate(const Axis& axis, Floats coordinate) {
  const Position position = position_of<kWidth>(axis, coordinate);
  AxisTaps<kWidth> taps;
  fill_taps(axis, position.pixel, taps);
  taps.rate = position.rate;
  return taps;
}

// Where every tap is inside the image, so that padding plays no part.
template <int kWidth>
JAX_CANN_INLINE Mask is_interior(const Axis& axis, Floats pixel) {
  constexpr float kMargin = kWidth == 4 ? 1 : 0;
  return (pixel > kMargin) & (pixel < axis.exact_last - kMargin);
}

// The same as `locate` there, in half the instructions.
template <int kWidth>
JAX_CANN_INLINE AxisTaps<kWidth> locate_interior(const Axis& axis, Floats pixel) {
  const Floats whole = kWidth == 1 ? round(pixel) : floor(pixel), above = pixel - whole;
  AxisTaps<kWidth> taps = {};
  JAX_CANN_UNROLL
  for (int k = 0; k < kWidth; ++k) taps.index[k] = to_ints(whole) + (k - kWidth / 4);
  if constexpr (kWidth == 1) {
    taps.weight[0] = splat(1.0f);
  } else if constexpr (kWidth == 2) {
    taps.weight[0] = 1 - above;
    taps.weight[1] = above;
    taps.slope[0] = splat(-1.0f);
    taps.slope[1] = splat(1.0f);
  } else {
    weigh_cubic(above, taps);
  }
  taps.rate = splat(axis.scale);
  return taps;
}

}  // namespace jax_cann::JAX_CANN_ISA
