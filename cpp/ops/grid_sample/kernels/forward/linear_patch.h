// A group of bilinear points in the patches of patches.h.
#pragma once

#include "ops/grid_sample/geometry/boxes.h"

namespace jax_cann::JAX_CANN_ISA::grid_sample {

struct LinearBoxes {
  JAX_CANN_INLINE LinearBoxes(const Axes<Stencil<2, 2>>& axes, const Floats (&point)[2])
      : x(side_of(axes[0], point[0])), y(side_of(axes[1], point[1])) {}

  JAX_CANN_INLINE Ints start(int i) const { return i == 0 ? x.start : y.start; }
  // As boxes, a group that lies outside the image is skipped.
  JAX_CANN_INLINE bool suit_patches() const {
    return all(x.is_whole & y.is_whole) && !all(x.fade * y.fade == 0);
  }

  Side x;
  Side y;
};

// How the picks and weights are laid out depends on the type of x.
struct LinearPatch {
  using Boxes = LinearBoxes;

  Ints picks[2];  // from two neighbouring lines
  Floats weights[4];
  uint32_t starts[2];
  uint32_t first;

  JAX_CANN_INLINE void keep(DType dtype, Ints places, const Boxes& boxes) {
    const Side &x = boxes.x, &y = boxes.y;
    const Floats fade = x.fade * y.fade, right = fade * x.fraction, left = fade - right;
    if (dtype != DType::kBFloat16) {
      keep_run<0>(places, left, right, y.fraction);
      keep_run<1>(places, left, right, y.fraction);
      return;
    }
    picks[0] = (places | places >> 11 | (lane_numbers() & kRunLanes) << 1) << 16;
    picks[1] = picks[0] + (1 << 16);
    const Floats up = 1 - y.fraction;
    weights[0] = left * up;
    weights[1] = right * up;
    weights[2] = left * y.fraction;
    weights[3] = right * y.fraction;
  }

  // A line of one run's patch fills a vector. Its left taps go to the low lanes, and its right taps
  // to the high ones.
  template <class T>
  JAX_CANN_INLINE Floats sample(const T* plane, int64_t line) const {
    Floats sums[2];
    JAX_CANN_UNROLL
    for (int i = 0; i < 2; ++i) {
      const T* const top = plane + starts[i];
      const Floats middle = in_register(load(top + line));
      const Floats upper = pick(load(top), middle, picks[i]);
      const Floats lower = pick(middle, load(top + 2 * line), picks[i]);
      // Starting from 0 turns -0 into 0.
      sums[i] = mul_add(lower, weights[2 * i + 1], mul_add(upper, weights[2 * i], Floats{}));
    }
    return shuffle<runs_of<0, 2>>(sums[0], sums[1]) + shuffle<runs_of<1, 3>>(sums[0], sums[1]);
  }

  // In bfloat16 a vector holds a line of both runs, and picking a tap also widens it.
  JAX_CANN_INLINE Floats sample(const BFloat16* plane, int64_t line) const {
    Floats lines[3], sum = {};
    JAX_CANN_UNROLL
    for (int i = 0; i < 3; ++i) {
      lines[i] = load_runs([&](int run) JAX_CANN_INLINE_LAMBDA {
        return reinterpret_cast<const float*>(plane + starts[run] + i * line);
      });
    }
    JAX_CANN_UNROLL
    for (int tap = 0; tap < 4; ++tap)
      sum = mul_add(pick_bfloat16(lines[tap / 2], lines[tap / 2 + 1], picks[tap % 2]), weights[tap],
                    sum);
    return sum;
  }

  // A copy that the compiler keeps in registers.
  JAX_CANN_INLINE LinearPatch loaded() const {
    return {{picks[0], picks[1]},
            {weights[0], weights[1], weights[2], weights[3]},
            {starts[0], starts[1]},
            first};
  }

 private:
  template <int kRun>
  JAX_CANN_INLINE void keep_run(Ints places, Floats left, Floats right, Floats fraction) {
    // A pick ignores all but its lowest five bits.
    const Ints lanes = places | places >> 12;
    picks[kRun] = shuffle<runs_of<kRun, kRun>>(lanes, lanes) + lane_numbers() / kRunLanes;
    const Floats columns = shuffle<runs_of<kRun, 2 + kRun>>(left, right);
    const Floats down = shuffle<runs_of<kRun, kRun>>(fraction, fraction);
    weights[2 * kRun] = (1 - down) * columns;
    weights[2 * kRun + 1] = down * columns;
  }
};

}  // namespace jax_cann::JAX_CANN_ISA::grid_sample
