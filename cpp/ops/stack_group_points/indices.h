// Reading the indices of a row's samples.
#pragma once

#include "ops/stack_group_points/params.h"
#include "simd/shuffle.h"

namespace jax_cann::JAX_CANN_ISA {

inline const int32_t* indices_of(const StackGroupPoints& params, int64_t entry) {
  return params.indices + params.indices_batch.slice_of(entry) * params.rows.total * params.samples;
}

// Lanes past `count` hold -1, which is out of range. The array has `room` more indices.
JAX_CANN_INLINE Ints load_indices(const int32_t* indices, int64_t count, int64_t room) {
  if (count >= kLanes) return read_as<Ints>(indices);
  Ints index;
  if (room >= kLanes) {
    index = read_as<Ints>(indices);
  } else {
    read_first(indices, count, index);
  }
  return index | (lane_numbers() >= static_cast<int32_t>(count));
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

}  // namespace jax_cann::JAX_CANN_ISA
