// A group of bicubic points in the patches of patches.h.
#pragma once

#include "ops/grid_sample/geometry/locator.h"

namespace jax_cann::JAX_CANN_ISA::grid_sample {

// A point's box is the four pixels along each axis that hold its taps, however they are padded.
class CubicBoxes {
 public:
  JAX_CANN_INLINE CubicBoxes(const Axes<Bicubic>& axes, const Floats (&point)[2]) : axes_(axes) {
    JAX_CANN_UNROLL
    for (int i = 0; i < 2; ++i) {
      pixels_[i] = to_pixel(axes[i], point[i]);
      is_interior_[i] = all(is_interior<4>(axes[i], pixels_[i]));
      if (__builtin_expect(is_interior_[i], true)) {
        starts_[i] = to_ints(pixels_[i]) - 1;
        continue;
      }
      pixels_[i] = position_of<4>(axes[i], point[i]).pixel;
      starts_[i] = clamp(to_ints(pixels_[i]) - 1, Ints{}, splat(axes[i].size - 4));
    }
  }

  JAX_CANN_INLINE Ints start(int i) const { return starts_[i]; }
  // The taps of a panorama may lie across its seam.
  JAX_CANN_INLINE bool suit_patches() const {
    return axes_[0].padding != Padding::kWrap || (is_interior_[0] && is_interior_[1]);
  }

  // Byte k of the result is the place of tap k in its box.
  JAX_CANN_INLINE Ints weigh_columns(Floats (&weights)[4]) const {
    AxisTaps<4> taps = locate_interior<4>(axes_[0], pixels_[0]);
    Ints places = splat(0x03020100);
    if (__builtin_expect(!is_interior_[0], false)) {
      fill_taps(axes_[0], pixels_[0], taps);
      places = Ints{};
      JAX_CANN_UNROLL
      for (int k = 0; k < 4; ++k) {
        places |= (taps.index[k] - start(0)) << 8 * k;
        taps.weight[k] = keep_where(~taps.outside[k], taps.weight[k]);
      }
    }
    JAX_CANN_UNROLL
    for (int k = 0; k < 4; ++k) weights[k] = taps.weight[k];
    return places;
  }

  // One weight for each line of the box.
  JAX_CANN_INLINE AxisTaps<4> lines() const {
    AxisTaps<4> taps = locate_interior<4>(axes_[1], pixels_[1]);
    if (__builtin_expect(!is_interior_[1], false)) {
      fill_taps(axes_[1], pixels_[1], taps);
      fold_into_box(start(1), taps);
    }
    return taps;
  }

 private:
  const Axes<Bicubic>& axes_;
  Floats pixels_[2];
  Ints starts_[2];
  bool is_interior_[2];
};

// Each pick takes one tap of all 16 points from one line of both patches. Every line is picked
// from, and the one that a point does not read has the weight 0.
struct CubicPatch {
  using Boxes = CubicBoxes;

  Ints picks;  // one byte for each column of taps
  Floats columns[4];
  Floats lines[5];
  uint32_t starts[2];
  uint32_t first;

  JAX_CANN_INLINE void keep(DType, Ints places, const Boxes& boxes) {
    const Ints lane = (places & 0xffff) | (lane_numbers() & kRunLanes) << 1;
    picks = lane * 0x01010101 + boxes.weigh_columns(columns);
    const AxisTaps<4> taps = boxes.lines();
    const Mask is_upper = places < 1 << 16;
    JAX_CANN_UNROLL
    for (int i = 0; i < 5; ++i) {
      lines[i] = is_upper ? (i < 4 ? taps.weight[i % 4] : Floats{})
                          : (i > 0 ? taps.weight[(i + 3) % 4] : Floats{});
    }
  }

  template <class T>
  JAX_CANN_INLINE Floats sample(const T* plane, int64_t line) const {
    const T* row = plane + starts[0];
    const int64_t to_second = int64_t{starts[1]} - starts[0];
    Floats sums[4] = {};
    JAX_CANN_UNROLL
    for (int i = 0; i < 5; ++i, row += line) {
      // Or the compiler keeps a pointer for each line, and spills them.
      asm("" : "+r"(row));
      const Floats a = in_register(load(row)), b = in_register(load(row + to_second));
      JAX_CANN_UNROLL
      for (int k = 0; k < 4; ++k) sums[k] = mul_add(pick(a, b, picks >> 8 * k), lines[i], sums[k]);
    }
    // Starting from 0 turns -0 into 0.
    return mul_add(sums[1], columns[1], mul_add(sums[0], columns[0], Floats{})) +
           mul_add(sums[3], columns[3], sums[2] * columns[2]);
  }

  // A copy that the compiler keeps in registers.
  JAX_CANN_INLINE CubicPatch loaded() const {
    return {picks,
            {columns[0], columns[1], columns[2], columns[3]},
            {lines[0], lines[1], lines[2], lines[3], lines[4]},
            {starts[0], starts[1]},
            first};
  }
};

}  // namespace jax_cann::JAX_CANN_ISA::grid_sample
