// The general way to the gradient in x. One task owns a block of channels in a band of pixels, and
// adds the points that reach it in a fixed order. Every sum therefore has one order however the
// image is cut up, and nothing is atomic.
#pragma once

#include "ops/grid_sample/kernels/grad_x/tile.h"

namespace jax_cann::JAX_CANN_ISA::grid_sample {

// How each image is cut into tasks.
struct Cut {
  int block;
  int64_t band_pixels;
};

// A tile is planned again for each band that it reaches, so bands stay well above `mean_reach`
// unless threads would idle or the sums grow too large.
inline Cut cut_for(const GridSample& params, int64_t pixels, int threads, double mean_reach) {
  using namespace tuning::bands;
  const int64_t images = params.x_batch.slices();
  int block = block_for(params.channels);
  const auto blocks = [&] { return images * ceil_div(params.channels, block); };
  const auto pixels_in = [&](int64_t bytes) { return bytes / (block * int64_t{sizeof(float)}); };
  const bool is_local = kReachesInLocalImage * mean_reach < pixels;
  // Parts of one short row would share their cache lines.
  const bool has_short_rows = params.x_channel_last && params.channels < kWidestBlock;
  if (!is_local && !has_short_rows) {
    while (block > 16 && blocks() < kBlocksPerThread * threads) block /= 2;
    while (block > 4 && blocks() < threads) block /= 2;
  }
  if (pixels <= pixels_in(kUncutBytes) && blocks() % threads == 0) return {block, pixels};
  const int64_t wanted =
      most(pixels_in(kCachedBytes), static_cast<int64_t>(kReachesPerBand * mean_reach));
  int64_t bands = least(ceil_div(pixels, wanted), kMostPerThread * threads);
  bands = most(bands, ceil_div(pixels, pixels_in(kLargestBytes)));
  while (blocks() * bands < kEvenTasksPerThread * threads && blocks() * bands % threads != 0)
    ++bands;
  return {block, ceil_div(pixels, bands)};
}

// Writes the sums of a band, whose pixels count the gaps.
inline void write_band(const Image& dx, const Region& band, int64_t width, int64_t gap,
                       const float* sums, int block) {
  if (gap == 0) return write_rows(dx, band, sums, block);
  for_each_run_of(band.points, width + gap, [&](int64_t line, Range run) {
    const Range columns = run.within({0, width});
    if (columns.size() <= 0) return;
    write_rows(dx, {band.channels, {line * width + columns.begin, line * width + columns.end}},
               sums + (line * (width + gap) + columns.begin - band.points.begin) * block, block);
  });
}

template <class S>
void grad_x_in_bands(const GridSample& params, double cycles, const Workers& workers) {
  const int64_t channels = params.channels, pixels = params.pixels;
  const int64_t images = params.x_batch.slices(), entries = params.x_batch.entries();
  const int64_t tiles = ceil_div(params.points, S::kTilePoints);
  const auto points_of = [&](int64_t tile) {
    return Range{0, params.points}.from(tile * S::kTilePoints, S::kTilePoints);
  };
  const int32_t gap = params.plan.line_gap;
  const Locator<S> locator(params, gap);
  const int64_t places = pixels + pixels / params.sizes[0] * gap;
  const int threads = workers.threads_for(cycles);
  Cut cut = cut_for(params, places, threads, 0);
  const bool has_bands = cut.band_pixels < places && entries * tiles > 0;
  const Scratch reach_memory(has_bands ? entries * tiles * sizeof(Range) : 0);
  Range* const reach = reach_memory.as<Range>();
  if (has_bands) {
    workers.for_each(entries * tiles, S::kTilePoints, [&](int64_t item) {
      reach[item] = locator.reach(item / tiles, points_of(item % tiles));
    });
    double total = 0;
    for (int64_t item = 0; item < entries * tiles; ++item) total += reach[item].size();
    cut = cut_for(params, places, threads, total / (entries * tiles));
  }

  const auto fill_band = [&](int64_t image, const Region& part, const Sums& memory) {
    const Range band = part.points;
    const int block = block_for(part.channels.size());
    float* const sums = memory.cleared(band.size(), block);
    for (int64_t sharer = 0; sharer < params.x_batch.sharers(); ++sharer) {
      const int64_t entry = params.x_batch.entry_of(image, sharer);
      for (int64_t tile = 0; tile < tiles; ++tile) {
        const Range reached = has_bands ? reach[entry * tiles + tile] : band;
        if (reached.end <= band.begin || reached.begin >= band.end) continue;
        scatter_tile(params, locator, entry, y_of(params, entry), {part.channels, points_of(tile)},
                     band, sums);
      }
    }
    write_band(
        image_of(params.x, image, channels, pixels, params.x_channel_last, params.plan.streams),
        part, params.sizes[0], gap, sums, block);
  };

  const int64_t blocks = ceil_div(channels, cut.block), bands = ceil_div(places, cut.band_pixels);
  const int64_t tasks = images * bands * blocks;
  workers.for_ranges(tasks, cycles / tasks, [&](Range range) {
    const Sums sums(cut.band_pixels, cut.block);
    for (int64_t task = range.begin; task < range.end; ++task) {
      const Region part = {
          Range{0, channels}.from(task % blocks * cut.block, cut.block),
          Range{0, places}.from(task / blocks % bands * cut.band_pixels, cut.band_pixels)};
      fill_band(task / blocks / bands, part, sums);
    }
  });
}

}  // namespace jax_cann::JAX_CANN_ISA::grid_sample
