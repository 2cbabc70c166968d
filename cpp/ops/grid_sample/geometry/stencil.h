// The taps that a point reads, and what is kept of them for each group of a tile.
#pragma once

#include "ops/grid_sample/geometry/locate.h"

namespace jax_cann::JAX_CANN_ISA::grid_sample {

// The pixels that one point reads: kWidth along each of kAxes, numbered with x fastest.
template <int kAxesValue, int kWidthValue>
struct Stencil {
  static constexpr int kAxes = kAxesValue;
  static constexpr int kWidth = kWidthValue;
  static constexpr int kTaps = kWidth * kWidth * (kAxes == 3 ? kWidth : 1);
  static constexpr int kTilePoints = tuning::tile_points(kTaps, kLanes);
  static constexpr int kTileGroups = kTilePoints / kLanes;

  // A tap's place along `axis`.
  static constexpr int place(int tap, int axis) {
    return tap / (axis == 0 ? 1 : axis == 1 ? kWidth : kWidth * kWidth) % kWidth;
  }
};

using Bilinear = Stencil<2, 2>;
using Bicubic = Stencil<2, 4>;

using tuning::kPlanesPerPass;
template <class S>
constexpr int64_t kPlanesInOnlyPass =
    S::kWidth == 1 ? tuning::kNearestPlanesInOnlyPass : kPlanesPerPass;
// Whether the loops for up to four channels are built.
template <class S>
constexpr bool kHasQuads = S::kTaps <= tuning::kMostSpecialTaps;

// How a group's taps lie in the image, from the dearest to fetch to the cheapest.
enum class Pattern {
  kScattered,
  kEdgeBox,  // every point's taps lie at the same distances from its corner
  kBox,      // and none is outside the image
};

// Where a group of kLanes points reads.
template <class S>
struct Footprint {
  Ints pixel[S::kTaps];  // -1 outside the image
  Ints corner;           // the first tap's pixel, always inside
  Pattern pattern;

  bool is_box() const { return pattern != Pattern::kScattered; }
  bool is_interior() const { return pattern == Pattern::kBox; }
};

// A group's plan for values from a channels-last image, and for the gradient in x.
template <class S>
struct Weights : Footprint<S> {
  Floats weight[S::kTaps];

  JAX_CANN_INLINE void weigh(const AxisTaps<S::kWidth> (&taps)[S::kAxes]) {
    JAX_CANN_UNROLL
    for (int tap = 0; tap < S::kTaps; ++tap) {
      Floats product = taps[0].weight[S::place(tap, 0)];
      JAX_CANN_UNROLL
      for (int axis = 1; axis < S::kAxes; ++axis) product *= taps[axis].weight[S::place(tap, axis)];
      weight[tap] = product;
    }
  }
};

// A group's plan for values from a channels-first image, and for bicubic boxes.
template <class S>
struct Factors : Footprint<S> {
  Floats weight[S::kAxes][S::kWidth];

  JAX_CANN_INLINE void weigh(const AxisTaps<S::kWidth> (&taps)[S::kAxes]) {
    JAX_CANN_UNROLL
    for (int axis = 0; axis < S::kAxes; ++axis) {
      JAX_CANN_UNROLL
      for (int k = 0; k < S::kWidth; ++k) weight[axis][k] = taps[axis].weight[k];
    }
  }
};

// A group's plan for the gradient in the grid.
template <class S>
struct Slopes : Footprint<S> {
  Floats weight[S::kAxes][S::kWidth];
  Floats slope[S::kAxes][S::kWidth];
  Floats rate[S::kAxes];
  Mask swaps_ends[S::kAxes];  // bicubic only

  JAX_CANN_INLINE void weigh(const AxisTaps<S::kWidth> (&taps)[S::kAxes]) {
    JAX_CANN_UNROLL
    for (int axis = 0; axis < S::kAxes; ++axis) {
      rate[axis] = taps[axis].rate;
      if constexpr (S::kWidth == 4) swaps_ends[axis] = taps[axis].swaps_ends;
      JAX_CANN_UNROLL
      for (int k = 0; k < S::kWidth; ++k) {
        weight[axis][k] = taps[axis].weight[k];
        slope[axis][k] = taps[axis].slope[k];
      }
    }
  }
};

// Where some tap is inside the image.
template <class S>
JAX_CANN_INLINE Mask touches_image(const Footprint<S>& footprint) {
  Ints all_outside = footprint.pixel[0];
  JAX_CANN_UNROLL
  for (int tap = 1; tap < S::kTaps; ++tap) all_outside &= footprint.pixel[tap];
  return all_outside >= 0;
}

}  // namespace jax_cann::JAX_CANN_ISA::grid_sample
