// Sampling one plane of x as a lattice.
#pragma once

#include "ops/grid_sample/geometry/lattice.h"

namespace jax_cann::JAX_CANN_ISA::grid_sample {

// `upper` and `lower` are at the group's start in the two lines that `up` and `down` weigh.
template <bool kIsDense, class T>
JAX_CANN_INLINE Floats sample_columns(const Lattice::Columns& group, const T* upper, const T* lower,
                                      Floats up, Floats down) {
  Floats taps[2][2], sum = {};
  JAX_CANN_UNROLL
  for (int i = 0; i < 2; ++i) {
    const T* start = i == 0 ? upper : lower;
    if constexpr (kIsDense) {
      taps[i][0] = load(start);
      taps[i][1] = load(start + 1);
    } else {
      const auto* picks = reinterpret_cast<const int32_t*>(&group.picks);
      asm("" : "+r"(start));  // Or the compiler adds the row's place again for each lane.
      gather<2>([&](int lane) JAX_CANN_INLINE_LAMBDA { return start + picks[lane]; }, taps[i]);
    }
  }
  JAX_CANN_UNROLL
  for (int k = 0; k < 2; ++k) {
    const Floats column = mul_add(taps[1][k], down, taps[0][k] * up);
    sum = mul_add(kIsDense ? permute(column, group.picks) : column, group.weight[k], sum);
  }
  return sum;
}

template <class T>
struct LatticePlane {
  const T* pixels;
  int64_t line;   // from an upper tap to the lower one
  int64_t ahead;  // to the pixels to prefetch
};

// Reads and writes in the order of memory.
template <class T>
__attribute__((noinline)) bool sample_by_rows(const Lattice& lattice, LatticePlane<T> x, float* y,
                                              int64_t y_stride) {
  const Lattice::Rows rows = lattice.rows();
  Floats total = {};
  for (int64_t row = 0; row < rows.count; ++row, y += y_stride) {
    const T *upper = x.pixels + rows.pixel[row], *lower = upper + x.line, *later = lower + x.ahead;
    const Floats up = splat(rows.weight[0][row]), down = splat(rows.weight[1][row]);
    for (const Lattice::Columns& group : lattice) {
      const int64_t start = group.start;
      prefetch<Cache::kSecond>(later, start);
      const Floats values =
          __builtin_expect(group.is_dense, true)
              ? sample_columns<true>(group, upper + start, lower + start, up, down)
              : sample_columns<false>(group, upper + start, lower + start, up, down);
      store(y + group.first, values);
      total += values;
    }
  }
  return !has_nan(total);
}

// Keeps a group's plan in registers.
template <class T>
JAX_CANN_INLINE bool sample_by_columns(const Lattice& lattice, LatticePlane<T> x, float* y,
                                       int64_t y_stride) {
  const Lattice::Rows rows = lattice.rows();
  Floats total = {};
  for (const Lattice::Columns& listed : lattice) {
    const T *upper = x.pixels + listed.start, *lower = upper + x.line;
    // The first group prefetches the start of a row, and the others their ends.
    const T* later = lower + x.ahead + (&listed == lattice.begin() ? 0 : kLanes);
    // Hides the sums, which the compiler would otherwise make again for each row.
    asm("" : "+r"(upper), "+r"(lower), "+r"(later));
    prefetch<Cache::kSecond>(later, rows.pixel[0] - x.line);
    const auto fill = [&](const Lattice::Columns& group, auto is_dense) JAX_CANN_INLINE_LAMBDA {
      float* out = y + group.first;
      for (int64_t row = 0; row < rows.count; ++row, out += y_stride) {
        const int64_t pixel = rows.pixel[row];
        prefetch<Cache::kSecond>(later, pixel);
        const Floats values = sample_columns<decltype(is_dense)::value>(
            group, upper + pixel, lower + pixel, splat(rows.weight[0][row]),
            splat(rows.weight[1][row]));
        store(out, values);
        total += values;
      }
    };
    if (listed.is_dense) {
      // A copy, which no store can change.
      fill({listed.picks, {listed.weight[0], listed.weight[1]}, listed.start, listed.first, true},
           std::true_type{});
    } else {
      fill(listed, std::false_type{});
    }
  }
  return !has_nan(total);
}

// Writes a line of `y` for each row, and one that fills no vector spills into the next. Returns
// false if some value must be made again.
template <class T>
JAX_CANN_INLINE bool sample_lattice(const Lattice& lattice, LatticePlane<T> x, float* y,
                                    int64_t y_stride) {
  const bool has_long_rows =
      (lattice.end() - lattice.begin()) * kLanes > tuning::lattice::kShortRowPoints;
  return has_long_rows ? sample_by_rows(lattice, x, y, y_stride)
                       : sample_by_columns(lattice, x, y, y_stride);
}

}  // namespace jax_cann::JAX_CANN_ISA::grid_sample
