// Weighing the taps of a group, with one point in each lane.
#pragma once

#include "ops/grid_sample/geometry/boxes.h"
#include "ops/grid_sample/kernels/fetch.h"

namespace jax_cann::JAX_CANN_ISA::grid_sample {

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
      for (int row = 0; row < Locator<S>::kRows; ++row) moved.rows_[row] = move(rows_[row]);
    } else {
      JAX_CANN_UNROLL
      for (int tap = 0; tap < S::kTaps; ++tap) moved.taps_[tap] = move(taps_[tap]);
    }
    return moved;
  }

  JAX_CANN_INLINE Floats row(int index) const { return rows_[index]; }
  JAX_CANN_INLINE Floats column(int index) const { return columns_[index]; }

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
    for (int row = 0; row < Locator<S>::kRows; ++row) {
      rows_[row] = weight[1][row % S::kWidth];
      if constexpr (S::kAxes == 3) rows_[row] *= weight[2][row / S::kWidth];
      if constexpr (S::kWidth == 2) {
        taps_[2 * row] = rows_[row] * columns_[0];
        taps_[2 * row + 1] = rows_[row] * columns_[1];
      }
    }
  }

  Floats columns_[S::kWidth], rows_[Locator<S>::kRows], taps_[S::kWidth == 2 ? S::kTaps : 1];
};

}  // namespace jax_cann::JAX_CANN_ISA::grid_sample
