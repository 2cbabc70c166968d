// The gradient in x of a few points in large images. Nearly all of it is 0, so it is cleared and
// added to in place, with no sums to copy.
#pragma once

#include "base/memory.h"
#include "ops/grid_sample/planner.h"
#include "ops/grid_sample/view.h"

namespace jax_cann::JAX_CANN_ISA {

template <class S>
bool is_sparse_gradient(const GridSample& params) {
  const bool has_wide_rows = params.x_channel_last && params.channels >= 8;
  // Each block of planes plans the points again, which many planes and tiny images do not repay.
  const bool has_few_blocks = params.channels > 1 && params.channels <= 64 && params.pixels >= 256;
  // A half type would round every addition.
  return params.x.dtype == DType::kFloat32 &&
         reads_per_pixel<S>(params) < (has_wide_rows    ? 0.5
                                       : has_few_blocks ? 0.1
                                                        : 0.025);
}

// Clearing a large gradient has pushed its start out of the caches.
template <class S>
JAX_CANN_INLINE void ask_for_box(const Weights<S>& group, int64_t lane, const float* first,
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
      ask_for_box(groups[later / kLanes], later % kLanes, first, channels, dx);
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

// One task owns a block of an image's channels, and adds its points in order.
template <class S>
void grad_x_in_place(const GridSample& params, const Planner<S>& planner, const Workers& workers) {
  constexpr int64_t kWidestRow = 32;
  const int64_t channels = params.channels, images = params.x_batch.slices();
  float* const values = static_cast<float*>(params.x.data);
  const int64_t count = images * channels * params.pixels;
  map_fresh_pages(values, count * sizeof(float), workers);
  workers.for_ranges(count, 0.25, [&](Range range) {
    std::memset(values + range.begin, 0, range.size() * sizeof(float));
  });

  const int64_t block = params.x_channel_last ? kWidestRow : kPlanesPerPass;
  const int64_t blocks = ceil_div(channels, block), sharers = params.x_batch.sharers();
  const double cycles = 100 + 20.0 * sharers * params.points * S::kTaps;
  workers.for_each(images * blocks, cycles, [&](int64_t task) {
    const int64_t image = task / blocks;
    const Range own = Range{0, channels}.from(task % blocks * block, block);
    const Image dx = image_of(params.x, image, channels, params.pixels, params.x_channel_last);
    for (int64_t sharer = 0; sharer < sharers; ++sharer) {
      const int64_t entry = params.x_batch.entry_of(image, sharer);
      for_each_piece({0, params.points}, S::kTilePoints, [&](Range points) {
        Weights<S> groups[S::kTileGroups];
        planner.plan(entry, points, groups);
        alignas(Floats) float stage[kWidestRow * S::kTilePoints + kTileSlack];
        const Region tile = {own, points};
        const View dy =
            rows_to_read(y_of(params, entry), params.points, tile, own.size(), stage, block);
        add_in_place(groups, tile, dy, dx);
      });
    }
  });
}

}  // namespace jax_cann::JAX_CANN_ISA
