// A sheet holds the address of each sample's point, for about a thousand samples. Finding those
// first keeps a kernel's loads from waiting, and leaves it no masks and no bounds.
#pragma once

#include <algorithm>

#include "ops/stack_group_points/params.h"
#include "simd/shuffle.h"

namespace jax_cann::JAX_CANN_ISA::stack_group_points {

constexpr int64_t kSheetSamples = 1024, kSamplesAhead = 16;

// Some whole rows, or a part of a long one.
template <class T>
struct Sheet {
  Range rows;
  Range samples;
  T* const* points;  // with kSamplesAhead + kLanes more after the last, which mean nothing
};

// Addresses and indices are 64 bits wide here, so that a negative index is a large one.
inline Longs address_of(const void* point) { return reinterpret_cast<uint64_t>(point) + Longs{}; }

JAX_CANN_INLINE auto is_within(Longs index, int64_t limit) {
  return bits_as<Vector<int64_t, kLanes / 2>>(index) < limit;
}

JAX_CANN_INLINE Longs offset_of(Longs index, int64_t point_bytes) {
  return point_bytes >> 32 == 0 ? multiply_low(index, static_cast<uint32_t>(point_bytes))
                                : index * static_cast<uint64_t>(point_bytes);
}

// Calls `body(sheet)` in the order of the samples. `locate(indices)` gives their addresses.
template <class T, class Locate, class Body>
void for_each_sheet(const StackGroupPoints& params, int64_t entry, Range rows, Locate locate,
                    Body body) {
  const int64_t samples = params.samples, parts = ceil_div(samples, kSheetSamples);
  const int32_t* const all =
      params.indices + params.indices_batch.slice_of(entry) * params.rows.total * samples;
  T* points[kSheetSamples + kSamplesAhead + kLanes];
  for_each_piece(rows, most(kSheetSamples / samples, 1), [&](Range some) {
    // Even parts, so that none is shorter than a vector.
    Range part = {0, 0};
    for (int64_t left = parts; left > 0; --left) {
      part = {part.end, part.end + (samples - part.end) / left};
      const int32_t* const indices = all + some.begin * samples + part.begin;
      const int64_t count = some.size() * part.size();
      for (int64_t i = 0; i < count; i += kLanes) {
        prefetch(indices + i, kSheetSamples);
        Floats halves[2] = {load_first(reinterpret_cast<const float*>(indices + i), count - i), {}};
        zip(halves);
        write_as(points + i, locate(bits_as<Longs>(halves[0])));
        write_as(points + i + kLanes / 2, locate(bits_as<Longs>(halves[1])));
      }
      std::fill_n(points + count, kSamplesAhead + kLanes, points[0]);
      body(Sheet<T>{some, part, points});
    }
  });
}

// The loads of short points run ahead by themselves, and the hardware follows long ones.
template <int kCount, class T>
JAX_CANN_INLINE void ask_for_later(T* const* points, int64_t channels) {
  constexpr int64_t kLineValues = kCacheLine / sizeof(T);
  if (channels <= kLineValues / 2) return;
  for (int64_t c = 0; c < least(channels, 64); c += kLineValues) {
    JAX_CANN_UNROLL
    for (int i = 0; i < kCount; ++i) prefetch(points[kSamplesAhead + i], c);
  }
}

// So few samples would leave most lanes idle, and each lane is a channel instead. Returns
// `choose(samples)` for a constant from 1 to 4, or 0 for more.
template <class Choose>
auto with_few_samples(int64_t samples, Choose choose) {
  return samples == 1   ? choose(std::integral_constant<int, 1>{})
         : samples == 2 ? choose(std::integral_constant<int, 2>{})
         : samples == 3 ? choose(std::integral_constant<int, 3>{})
         : samples == 4 ? choose(std::integral_constant<int, 4>{})
                        : choose(std::integral_constant<int, 0>{});
}

}  // namespace jax_cann::JAX_CANN_ISA::stack_group_points
