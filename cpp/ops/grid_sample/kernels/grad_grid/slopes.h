// The gradient of each coordinate, from each tap's dot product with dy over the channels.
#pragma once

#include "ops/grid_sample/kernels/fetch.h"
#include "ops/grid_sample/kernels/tile_taps.h"

namespace jax_cann::JAX_CANN_ISA::grid_sample {

template <class S>
using Dots = Floats[S::kTaps];

template <class S>
using SlopedTaps = TileTaps<S, SlopedBox<S>, Slopes<S>>;

// Interpolates the dot products along every axis but one.
template <class S>
JAX_CANN_INLINE void collapse_onto(int axis, const Floats (&weights)[S::kAxes][S::kWidth],
                                   const Dots<S>& dots, Floats (&along)[S::kWidth]) {
  JAX_CANN_UNROLL
  for (Floats& sum : along) sum = Floats{};
  JAX_CANN_UNROLL
  for (int tap = 0; tap < S::kTaps; ++tap) {
    Floats weight = splat(1.0f);
    JAX_CANN_UNROLL
    for (int other = 0; other < S::kAxes; ++other) {
      if (other != axis) weight *= weights[other][S::place(tap, other)];
    }
    along[S::place(tap, axis)] = mul_add(dots[tap], weight, along[S::place(tap, axis)]);
  }
}

template <bool kIsInterior, class S>
JAX_CANN_INLINE void apply_slopes(const Slopes<S>& group, const Dots<S>& dots,
                                  Floats (&gradient)[S::kAxes]) {
  Dots<S> inside;
  JAX_CANN_UNROLL
  for (int tap = 0; tap < S::kTaps; ++tap)
    inside[tap] = kIsInterior ? dots[tap] : zero_outside(group.pixel[tap], dots[tap]);
  JAX_CANN_UNROLL
  for (int axis = 0; axis < S::kAxes; ++axis) {
    Floats along[S::kWidth];
    collapse_onto<S>(axis, group.weight, inside, along);
    if constexpr (!kIsInterior && S::kWidth == 4) {
      const Floats first = along[0];
      along[0] = group.swaps_ends[axis] ? along[3] : first;
      along[3] = group.swaps_ends[axis] ? first : along[3];
    }
    // The slopes add up to 0, so differences serve as well, and a flat region gives exactly 0.
    Floats sum = {};
    JAX_CANN_UNROLL
    for (int k = 1; k < S::kWidth; ++k)
      sum = mul_add(along[k] - along[0], group.slope[axis][k], sum);
    sum *= group.rate[axis];
    gradient[axis] =
        kIsInterior ? sum : keep_where(touches_image(group) & (group.rate[axis] != 0), sum);
  }
}

template <class S>
JAX_CANN_INLINE void apply_slopes(const SlopedBox<S>& box, const Dots<S>& dots,
                                  Floats (&gradient)[S::kAxes]) {
  JAX_CANN_UNROLL
  for (int axis = 0; axis < S::kAxes; ++axis) {
    Floats along[2];
    collapse_onto<S>(axis, box.weight, dots, along);
    const Floats sum = mul_add(along[1], box.slope[axis][1], along[0] * box.slope[axis][0]);
    // Adding 0 turns -0 into 0.
    gradient[axis] = mul_add(sum, box.rate[axis], Floats{});
  }
}

}  // namespace jax_cann::JAX_CANN_ISA::grid_sample
