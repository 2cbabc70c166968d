// Weighted sums of rows of channels, and their two gradients. Attention, RoIAlign and the
// interpolation of points differ only in how they find their taps.
#pragma once

#include <algorithm>

#include "base/workers.h"
#include "simd/shuffle.h"

namespace jax_cann::JAX_CANN_ISA {

// A negative row is outside, and reads as zeros.
struct RowTaps {
  const int32_t* rows;
  const float* weights;
  int64_t count;
};

template <class T>
struct RowTable {
  T* data;
  int64_t stride;
  int64_t channels;
};
template <class T>
RowTable(T*, int64_t, int64_t) -> RowTable<T>;

constexpr int kRowVectors = 4;
alignas(kCacheLine) inline constexpr float kZeroRow[kRowVectors * kLanes] = {};

// Calls `body(first_channel, vectors, lanes)`, where `vectors` is a constant.
template <class Body>
JAX_CANN_INLINE void for_each_row_block(int64_t channels, Body body) {
  int64_t first = 0;
  for (; first + kRowVectors * kLanes <= channels; first += kRowVectors * kLanes)
    body(first, std::integral_constant<int, kRowVectors>{}, kLanes);
  if (first + 2 * kLanes <= channels) {
    body(first, std::integral_constant<int, 2>{}, kLanes);
    first += 2 * kLanes;
  }
  for (; first < channels; first += kLanes)
    body(first, std::integral_constant<int, 1>{}, channels - first);
}

// result[c] = the sum of weight * row[c].
template <class T, class Result>
JAX_CANN_INLINE void blend_rows(RowTable<T> table, RowTaps taps, Result* result) {
  for_each_row_block(table.channels, [&](int64_t first, auto vectors,
                                         int64_t lanes) JAX_CANN_INLINE_LAMBDA {
    constexpr int kVectors = decltype(vectors)::value;
    Floats sums[kVectors] = {};
    for (int64_t tap = 0; tap < taps.count; ++tap) {
      const T* const row = taps.rows[tap] < 0 ? reinterpret_cast<const T*>(kZeroRow)
                                              : table.data + taps.rows[tap] * table.stride + first;
      const Floats weight = splat(taps.weights[tap]);
      JAX_CANN_UNROLL
      for (int i = 0; i < kVectors; ++i)
        sums[i] = mul_add(load_first(row + i * kLanes, lanes), weight, sums[i]);
    }
    JAX_CANN_UNROLL
    for (int i = 0; i < kVectors; ++i) store_first(result + first + i * kLanes, sums[i], lanes);
  });
}

// row[c] += weight * upstream[c], tap by tap.
template <class T>
JAX_CANN_INLINE void add_to_rows(RowTable<float> sums, RowTaps taps, const T* upstream) {
  for_each_row_block(
      sums.channels, [&](int64_t first, auto vectors, int64_t lanes) JAX_CANN_INLINE_LAMBDA {
        constexpr int kVectors = decltype(vectors)::value;
        Floats terms[kVectors];
        JAX_CANN_UNROLL
        for (int i = 0; i < kVectors; ++i)
          terms[i] = load_first(upstream + first + i * kLanes, lanes);
        for (int64_t tap = 0; tap < taps.count; ++tap) {
          if (taps.rows[tap] < 0) continue;
          float* const row = sums.data + taps.rows[tap] * sums.stride + first;
          const Floats weight = splat(taps.weights[tap]);
          JAX_CANN_UNROLL
          for (int i = 0; i < kVectors; ++i) {
            const Floats sum = mul_add(terms[i], weight, load_first(row + i * kLanes, lanes));
            store_first(row + i * kLanes, sum, lanes);
          }
        }
      });
}

// dots[tap] = the sum of row[c] * upstream[c], or 0 outside. `count` is a multiple of 4.
template <class T>
JAX_CANN_INLINE void dot_rows(RowTable<T> table, const int32_t* rows, int64_t count,
                              const T* upstream, float* dots) {
  for (int64_t tap = 0; tap < count; tap += 4) {
    const T* four[4];
    JAX_CANN_UNROLL
    for (int i = 0; i < 4; ++i)
      four[i] = rows[tap + i] < 0 ? upstream : table.data + rows[tap + i] * table.stride;
    Floats sums[4] = {};
    const auto add = [&](int64_t first, int64_t lanes) JAX_CANN_INLINE_LAMBDA {
      const Floats factor = load_first(upstream + first, lanes);
      JAX_CANN_UNROLL
      for (int i = 0; i < 4; ++i)
        sums[i] = mul_add(load_first(four[i] + first, lanes), factor, sums[i]);
    };
    int64_t first = 0;
    for (; first + kLanes <= table.channels; first += kLanes) add(first, kLanes);
    if (first < table.channels) add(first, table.channels - first);
    using Quad = Vector<float, 4>;
    Quad quads[kLanes / 4];
    write_as(quads, sum_quads(sums));
    JAX_CANN_UNROLL
    for (int i = 1; i < kLanes / 4; ++i) quads[0] += quads[i];
    write_as(dots + tap, read_as<Vector<int32_t, 4>>(rows + tap) < 0 ? Quad{} : quads[0]);
  }
}

inline void clear_sums(float* sums, int64_t count, const Workers& workers) {
  map_fresh_pages(sums, count * sizeof(float), workers);
  workers.for_ranges(
      count, 0.3, [&](Range own) { std::memset(sums + own.begin, 0, own.size() * sizeof(float)); });
}

}  // namespace jax_cann::JAX_CANN_ISA
