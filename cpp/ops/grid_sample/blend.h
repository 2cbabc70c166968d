// Weighing the taps of a group, with one point in each lane.
#pragma once

#include "ops/grid_sample/boxes.h"
#include "ops/grid_sample/fetch.h"

namespace jax_cann::JAX_CANN_ISA {

// A group's weights, in the form that costs each channel least: one for each tap, or for bicubic,
// whose taps outnumber the registers, one for each row and each column.
template <class S>
class Blend {
 public:
  JAX_CANN_INLINE explicit Blend(const Floats (&weight)[S::kAxes][S::kWidth]) { combine(weight); }
  JAX_CANN_INLINE explicit Blend(const Factors<S>& group) { combine(group.weight); }
  JAX_CANN_INLINE explicit Blend(const Box<S>& box) {
    Floats weight[S::kAxes][S::kWidth] = {};
    box.weigh(weight);
    combine(weight);
  }

  // The same blend with the lanes of each weight moved by `move(weights)`.
  template <class Move>
  JAX_CANN_INLINE Blend map(Move move) const {
    Blend moved;
    if constexpr (S::kWidth == 4) {
      JAX_CANN_UNROLL
      for (int k = 0; k < S::kWidth; ++k) moved.columns_[k] = move(columns_[k]);
      JAX_CANN_UNROLL
      for (int row = 0; row < Planner<S>::kRows; ++row) moved.rows_[row] = move(rows_[row]);
    } else {
      JAX_CANN_UNROLL
      for (int tap = 0; tap < S::kTaps; ++tap) moved.taps_[tap] = move(taps_[tap]);
    }
    return moved;
  }

  JAX_CANN_INLINE Floats row(int index) const { return rows_[index]; }
  JAX_CANN_INLINE Floats column(int index) const { return columns_[index]; }
  JAX_CANN_INLINE Floats weight(int tap) const {
    return row(tap / S::kWidth) * column(tap % S::kWidth);
  }

  // A tap's part of `values`: the transpose of `of`.
  JAX_CANN_INLINE Floats share(int tap, Floats values) const {
    return row(tap / S::kWidth) * (column(tap % S::kWidth) * values);
  }

  // `pixels` are those of a Footprint, if some taps may be outside the image.
  template <class Fetch, class Plane>
  JAX_CANN_INLINE Floats of(Fetch& fetch, Plane plane, const Ints* pixels = nullptr) const {
    Floats sum = {}, row_sum = {};
    fetch(plane, [&](int tap, Floats values) JAX_CANN_INLINE_LAMBDA {
      if (pixels) values = zero_outside(pixels[tap], values);
      if constexpr (S::kWidth == 2) {
        sum = mul_add(values, taps_[tap], sum);
      } else {
        row_sum = tap % 4 == 0 ? values * columns_[0] : mul_add(values, columns_[tap % 4], row_sum);
        if (tap % 4 == 3) sum = mul_add(row_sum, rows_[tap / 4], sum);
      }
    });
    return sum;
  }

 private:
  Blend() {}

  JAX_CANN_INLINE void combine(const Floats (&weight)[S::kAxes][S::kWidth]) {
    JAX_CANN_UNROLL
    for (int k = 0; k < S::kWidth; ++k) columns_[k] = weight[0][k];
    JAX_CANN_UNROLL
    for (int row = 0; row < Planner<S>::kRows; ++row) {
      rows_[row] = weight[1][row % S::kWidth];
      if constexpr (S::kAxes == 3) rows_[row] *= weight[2][row / S::kWidth];
      if constexpr (S::kWidth == 2) {
        taps_[2 * row] = rows_[row] * columns_[0];
        taps_[2 * row + 1] = rows_[row] * columns_[1];
      }
    }
  }

  Floats columns_[S::kWidth], rows_[Planner<S>::kRows], taps_[S::kWidth == 2 ? S::kTaps : 1];
};

// A bicubic row of taps is one quad. Transposing the weights to match, once, spares transposing
// the taps of every channel.
template <class S>
class QuadBlend {
 public:
  JAX_CANN_INLINE explicit QuadBlend(const Factors<S>& group) : corners_(group.corner) {
    const Blend<S> blend(group);
    JAX_CANN_UNROLL
    for (int tap = 0; tap < S::kTaps; ++tap) weights_[tap] = blend.weight(tap);
    JAX_CANN_UNROLL
    for (int tap = 0; tap < S::kTaps; tap += 4) transpose_quads(weights_ + tap);
  }

  JAX_CANN_INLINE Floats of(const Planner<S>& planner, const float* plane) const {
    Floats sums[4] = {};
    for_each_row(planner, corners_, plane, [&](int row, auto* start) JAX_CANN_INLINE_LAMBDA {
      JAX_CANN_UNROLL
      for (int k = 0; k < 4; ++k) {
        const Floats quads = join_quads(
            [&](int quad) JAX_CANN_INLINE_LAMBDA { return start + corners_.pixel[4 * quad + k]; });
        sums[k] = mul_add(quads, weights_[4 * row + k], sums[k]);
      }
    });
    return sum_quads(sums);
  }

 private:
  Corners corners_;
  Floats weights_[S::kTaps];
};

// For Pattern::kLine.
class LineBlend {
 public:
  JAX_CANN_INLINE explicit LineBlend(const Factors<Bicubic>& group) : corners_(group.corner) {
    JAX_CANN_UNROLL
    for (int k = 0; k < 4; ++k) weights_[k] = group.weight[0][k] * group.weight[1][0];
  }

  template <class T>
  JAX_CANN_INLINE Floats of(const T* line) const {
    prefetch(line + corners_.pixel[0], kStreamAhead);
    Floats taps[4], sum = {};
    gather<4>([&](int lane) JAX_CANN_INLINE_LAMBDA { return line + corners_.pixel[lane]; }, taps);
    JAX_CANN_UNROLL
    for (int k = 0; k < 4; ++k) sum = mul_add(taps[k], weights_[k], sum);
    return sum;
  }

 private:
  Corners corners_;
  Floats weights_[4];
};

}  // namespace jax_cann::JAX_CANN_ISA
