// From a position to the taps along one axis.
#pragma once

#include "ops/grid_sample/geometry/position.h"

namespace jax_cann::JAX_CANN_ISA::grid_sample {

template <int kWidth>
struct AxisTaps {
  Ints index[kWidth];  // always inside the image
  Mask outside[kWidth];
  Floats weight[kWidth];
  Floats slope[kWidth];  // the weight's derivative in the pixel; the slopes add up to 0
  Floats rate;
  Mask swaps_ends = {};  // see `fold_into_box`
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

// Where every tap is inside the image, so that padding plays no part.
template <int kWidth>
JAX_CANN_INLINE Mask is_interior(const Axis& axis, Floats pixel) {
  constexpr float kMargin = kWidth == 4 ? 1 : 0;
  return (pixel > kMargin) & (pixel < axis.exact_last - kMargin);
}

// The same as `locate` there, in half the instructions. Elsewhere its taps leave the image.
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

template <int kWidth>
JAX_CANN_INLINE AxisTaps<kWidth> locate_wrapped(const Axis& axis, Floats coordinate) {
  const Floats pixel = to_pixel(axis, coordinate);
  const Mask finite = is_finite(pixel);
  const float period = static_cast<float>(axis.size);
  auto taps =
      locate_interior<kWidth>(axis, bring_near(keep_where(finite, pixel), kLargestIndex, period));
  taps.rate = keep_where(finite, taps.rate);
  Ints index = taps.index[0];
  if (!all(is_below(index, axis.size))) {
    index %= axis.size;
    index += (index < 0) & axis.size;
  }
  JAX_CANN_UNROLL
  for (int k = 0; k < kWidth; ++k) {
    taps.index[k] = index;
    index = (index + 1) & (index < axis.size - 1);
  }
  return taps;
}

template <int kWidth>
JAX_CANN_INLINE AxisTaps<kWidth> locate(const Axis& axis, Floats coordinate) {
  if (__builtin_expect(axis.padding == Padding::kWrap, false))
    return locate_wrapped<kWidth>(axis, coordinate);
  const Position position = position_of<kWidth>(axis, coordinate);
  AxisTaps<kWidth> taps;
  fill_taps(axis, position.pixel, taps);
  taps.rate = position.rate;
  return taps;
}

struct Nearest {
  Ints index;  // always inside the image
  Mask is_inside;
};

// The tap of `locate<1>` in half the instructions. One before the image gets the last index.
JAX_CANN_INLINE Nearest nearest_to(const Axis& axis, Floats coordinate) {
  if (axis.padding == Padding::kWrap)
    return {locate_wrapped<1>(axis, coordinate).index[0], splat(-1)};
  const bool has_zeros = axis.padding == Padding::kZeros;
  const Ints whole = round_to_index(has_zeros ? to_pixel(axis, coordinate)
                                              : position_of<1>(axis, coordinate).pixel);
  const Ints index =
      bits_as<Ints>(min(bits_as<Words>(whole), bits_as<Words>(splat(axis.size - 1))));
  return {index, has_zeros ? index == whole : splat(-1)};
}

// Padding repeats or drops bicubic taps at an edge. This gives their weights and slopes to the four
// neighbours from `start` on, which can be fetched together.
JAX_CANN_INLINE void fold_into_box(Ints start, AxisTaps<4>& taps) {
  const AxisTaps<4> given = taps;
  Ints pixels[4];
  JAX_CANN_UNROLL
  for (int k = 0; k < 4; ++k) pixels[k] = given.index[k] | given.outside[k];
  JAX_CANN_UNROLL
  for (int slot = 0; slot < 4; ++slot) {
    taps.index[slot] = start + slot;
    Floats weight = {}, slope = {};
    Mask is_read = {};
    JAX_CANN_UNROLL
    for (int k = 0; k < 4; ++k) {
      weight += keep_where(pixels[k] == taps.index[slot], given.weight[k]);
      slope += keep_where(pixels[k] == taps.index[slot], given.slope[k]);
      is_read |= pixels[k] == taps.index[slot];
    }
    taps.weight[slot] = weight;
    taps.slope[slot] = slope;
    taps.outside[slot] = ~is_read;
  }
}

// Returns whether it could. Along an axis of under four pixels, a box repeats the last with no
// weight.
template <bool kNeedsSlopes>
JAX_CANN_INLINE bool fold_into_box(const Axis& axis, AxisTaps<4>& taps) {
  const bool is_short = axis.size < 4;
  // There a point may read neither end of its box, and the slopes need one.
  if ((kNeedsSlopes && is_short && axis.size > 1) || axis.padding == Padding::kWrap) return false;
  const Ints lowest = min(min(taps.index[0], taps.index[1]), min(taps.index[2], taps.index[3]));
  fold_into_box(min(lowest, max(splat(axis.size - 4), Ints{})), taps);
  if (is_short) {
    JAX_CANN_UNROLL
    for (Ints& index : taps.index) index = min(index, splat(axis.size - 1));
  }
  // Slopes apply to differences from the first tap. That must be one that is read, or with zero
  // padding one that stands for those dropped. Where it is not, the last tap takes its place.
  taps.swaps_ends = taps.outside[axis.padding == Padding::kZeros ? 3 : 0];
  taps.slope[3] = taps.swaps_ends ? taps.slope[0] : taps.slope[3];
  return true;
}

enum class Folding { kNone, kWeights, kSlopes };

// Returns whether it folded the taps. It is long, so all axes and stencils share one copy.
template <Folding kFolding>
__attribute__((noinline)) bool locate_cubic(const Axis& axis, Floats coordinate,
                                            AxisTaps<4>& taps) {
  taps = locate<4>(axis, coordinate);
  return kFolding != Folding::kNone && fold_into_box<kFolding == Folding::kSlopes>(axis, taps);
}

}  // namespace jax_cann::JAX_CANN_ISA::grid_sample
