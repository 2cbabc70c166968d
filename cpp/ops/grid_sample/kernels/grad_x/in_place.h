// The gradient in x of a few points in large images. Nearly all of it is 0, so it is cleared and
// added to in place, with no sums to copy.
#pragma once

#include "base/memory.h"
#include "ops/grid_sample/geometry/locator.h"
#include "ops/grid_sample/kernels/view.h"

namespace jax_cann::JAX_CANN_ISA::grid_sample {

// Clearing a large gradient has pushed its start out of the caches.
template <class S>
JAX_CANN_INLINE void prefetch_box(const Weights<S>& group, int64_t lane, const float* first,
                                  int64_t channels, const Image& dx) {
  for (int64_t c = 0; c < channels; c += dx.is_planar() ? 1 : kCacheLine / sizeof(float)) {
    JAX_CANN_UNROLL_SOME
    for (int tap = 0; tap < S::kTaps; tap += S::kWidth)
      prefetch(first, c * dx.channel_stride + group.pixel[tap][lane] * dx.point_stride);
  }
}

template <class S>
void add_in_place(const Weights<S>* groups, const Region& tile, const View dy, const Image& dx) {
  constexpr int64_t kPointsAhead = 16;
  const int64_t channels = tile.channels.size();
  float* const first = static_cast<float*>(dx.at(tile.channels.begin, 0).data);
  for (int64_t point = 0; point < tile.points.size(); ++point) {
    const Weights<S>& group = groups[point / kLanes];
    const float* const upstream = dy.data + point * dy.stride;
    if (const int64_t later = point + kPointsAhead; later < tile.points.size())
      prefetch_box(groups[later / kLanes], later % kLanes, first, channels, dx);
    for (int tap = 0; tap < S::kTaps; ++tap) {
      const int64_t pixel = group.pixel[tap][point % kLanes];
      if (pixel < 0) continue;
      const float weight = group.weight[tap][point % kLanes];
      float* const sum = first + pixel * dx.point_stride;
      int64_t c = 0;
      for (; !dx.is_planar() && c + kLanes <= channels; c += kLanes)
        store(sum + c, load(sum + c) + load(upstream + c) * weight);
      for (; c < channels; ++c) sum[c * dx.channel_stride] += upstream[c] * weight;
    }
  }
}

}  // namespace jax_cann::JAX_CANN_ISA::grid_sample
