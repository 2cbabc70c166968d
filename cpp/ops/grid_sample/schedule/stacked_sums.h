// The gradient in x of a batch with few points in each small image. The sums of a stack's images
// follow each other, and so are one band.
#pragma once

#include "ops/grid_sample/kernels/grad_x/tile.h"
#include "ops/grid_sample/schedule/stacks.h"

namespace jax_cann::JAX_CANN_ISA::grid_sample {

template <class S>
void grad_x_in_stacks(const GridSample& params, double cycles, const Workers& workers) {
  const int64_t channels = params.channels, pixels = params.pixels,
                each = params.plan.stack_entries;
  const int block = block_for(channels);
  // The points are planned in the sums, which have their channels last.
  GridSample in_sums = params;
  in_sums.x_channel_last = true;
  const Locator<S> locator(in_sums);
  // Channels-first images are written one by one.
  const int64_t together = channels == 1 || params.x_channel_last ? each : 1;

  const Range all = {0, params.x_batch.entries()};
  workers.for_ranges(ceil_div(all.end, each), cycles * each / all.end, [&](Range stacks) {
    const StackedPlanes dy(params, each);
    const Sums memory(each * pixels, block);
    for_each_piece(all.from(stacks.begin * each, stacks.size() * each), each, [&](Range entries) {
      const Range band = {0, entries.size() * pixels};
      float* const sums = memory.cleared(band.end, block);
      scatter_tile(in_sums, locator, entries.begin, dy.read(entries),
                   {{0, channels}, {0, entries.size() * params.points}}, band, sums);
      for_each_piece(entries, together, [&](Range images) {
        write_rows(image_of(params.x, images.begin, channels, pixels, params.x_channel_last,
                            params.plan.streams),
                   {{0, channels}, {0, images.size() * pixels}},
                   sums + (images.begin - entries.begin) * pixels * block, block);
      });
    });
  });
}

}  // namespace jax_cann::JAX_CANN_ISA::grid_sample
