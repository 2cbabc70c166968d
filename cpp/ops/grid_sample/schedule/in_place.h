// The gradient in x, cleared and then added to where it lies.
#pragma once

#include "ops/grid_sample/kernels/grad_x/in_place.h"

namespace jax_cann::JAX_CANN_ISA::grid_sample {

// One task owns a block of an image's channels, and adds its points in order.
template <class S>
void grad_x_in_place(const GridSample& params, const Workers& workers) {
  constexpr int64_t kWidestRow = tuning::in_place::kRowChannelsPerTask;
  const Locator<S> locator(params);
  const int64_t channels = params.channels, images = params.x_batch.slices();
  float* const values = static_cast<float*>(params.x.data);
  const int64_t count = images * channels * params.pixels;
  map_fresh_pages(values, count * sizeof(float), workers);
  workers.for_ranges(count, tuning::cycles::kClear, [&](Range range) {
    std::memset(values + range.begin, 0, range.size() * sizeof(float));
  });

  const int64_t block = params.x_channel_last ? kWidestRow : kPlanesPerPass;
  const int64_t blocks = ceil_div(channels, block), sharers = params.x_batch.sharers();
  const double cycles = tuning::cycles::kInPlaceTask +
                        tuning::cycles::kInPlaceTap * sharers * params.points * S::kTaps;
  workers.for_each(images * blocks, cycles, [&](int64_t task) {
    const int64_t image = task / blocks;
    const Range own = Range{0, channels}.from(task % blocks * block, block);
    const Image dx = image_of(params.x, image, channels, params.pixels, params.x_channel_last);
    for (int64_t sharer = 0; sharer < sharers; ++sharer) {
      const int64_t entry = params.x_batch.entry_of(image, sharer);
      for_each_piece({0, params.points}, S::kTilePoints, [&](Range points) {
        Weights<S> groups[S::kTileGroups];
        locator.plan(entry, points, groups);
        alignas(Floats) float stage[kWidestRow * S::kTilePoints + kTileSlack];
        const Region tile = {own, points};
        const View dy =
            rows_to_read(y_of(params, entry), params.points, tile, own.size(), stage, block);
        add_in_place(groups, tile, dy, dx);
      });
    }
  });
}

}  // namespace jax_cann::JAX_CANN_ISA::grid_sample
