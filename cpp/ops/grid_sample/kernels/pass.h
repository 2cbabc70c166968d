// A few planes of x, and the same channels of a tile of y.
#pragma once

#include "ops/grid_sample/kernels/job.h"

namespace jax_cann::JAX_CANN_ISA::grid_sample {

// A pipeline reads the grid as it goes, and so need not prefetch it here.
template <class S, class T, bool kIsPiped = false>
struct Pass {
  // Half types go through a stage, and the test slows nearest points in the caches by a twentieth.
  static constexpr bool kMayStream = std::is_same_v<T, float> && S::kWidth > 1;

  static constexpr bool kHasIntegers = std::is_integral_v<T>;

  const T* planes;
  int64_t plane_stride;
  int64_t channels;
  View y;
  const float* coordinates;

  JAX_CANN_INLINE void put(float* place, Floats values) const {
    if (kMayStream && __builtin_expect(y.streams, false)) return stream(place, values);
    prefetch(place, kStreamAhead);
    store(place, values);
  }

  // Calls `body(plane, y)` for each channel, with y at the tile's point `first`.
  template <class Body>
  JAX_CANN_INLINE void for_each_plane(int64_t first, Body body) const {
    if constexpr (!kIsPiped) prefetch_later_group<S>(coordinates, first);
    const T* plane = planes;
    float* values = y.data + first;
    int64_t left = channels;
    do {
      body(plane, values);
      values += y.stride;
      plane += plane_stride;
    } while (--left != 0);
  }
};

// Calls `body(pass)`.
template <Types kTypes = Types::kFloats, class S, class Body>
JAX_CANN_INLINE void with_pass(const Job<S>& job, const TileGrid<S>& grid, const Region& part,
                               const View& y, Body body) {
  with_type<kTypes>(job.x.at(part.channels.begin, 0), [&](auto* planes) JAX_CANN_INLINE_LAMBDA {
    using T = std::remove_pointer_t<decltype(planes)>;
    body(Pass<S, T>{planes, job.x.channel_stride, part.channels.size(), y, grid.coordinates()});
  });
}

}  // namespace jax_cann::JAX_CANN_ISA::grid_sample
