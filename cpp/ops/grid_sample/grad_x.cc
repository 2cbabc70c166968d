// The gradient in x. One task owns a block of channels in a band of pixels, and adds the points
// that reach it in a fixed order. Every sum therefore has one order however the image is cut up,
// and nothing is atomic.
#include "ops/grid_sample/gaps.h"
#include "ops/grid_sample/scatter_cells.h"
#include "ops/grid_sample/scatter_sparse.h"
#include "ops/grid_sample/scatter_stacks.h"

namespace jax_cann::JAX_CANN_ISA {
namespace {

constexpr int64_t kCachedBandBytes = 256 << 10;
constexpr int64_t kLargestBandBytes = 16 << 20;

// How each image is cut into tasks.
struct Cut {
  int block;
  int64_t band_pixels;
};

// A tile is planned again for each band that it reaches, so bands stay well above `mean_reach`
// unless threads would idle or the sums grow too large.
Cut choose_cut(const GridSample& params, int64_t pixels, int threads, double mean_reach) {
  const int64_t images = params.x_batch.slices();
  int block = block_for(params.channels);
  const auto blocks = [&] { return images * ceil_div(params.channels, block); };
  const auto pixels_in = [&](int64_t bytes) { return bytes / (block * int64_t{sizeof(float)}); };
  const bool is_local = 8 * mean_reach < pixels;
  // Parts of one short row would share their cache lines.
  const bool has_short_rows = params.x_channel_last && params.channels < kWidestBlock;
  if (!is_local && !has_short_rows) {
    while (block > 16 && blocks() < 4 * threads) block /= 2;
    while (block > 4 && blocks() < threads) block /= 2;
  }
  // Finding each tile's reach costs a pass over the grid, which small images do not repay.
  if (pixels <= pixels_in(4 * kCachedBandBytes) && blocks() % threads == 0) return {block, pixels};
  const int64_t wanted = most(pixels_in(kCachedBandBytes), static_cast<int64_t>(4 * mean_reach));
  // Each band scans the reach of every tile, which bounds their useful number.
  int64_t bands = least(ceil_div(pixels, wanted), 256 * threads);
  bands = most(bands, ceil_div(pixels, pixels_in(kLargestBandBytes)));
  while (blocks() * bands < 8 * threads && blocks() * bands % threads != 0) ++bands;
  return {block, ceil_div(pixels, bands)};
}

template <class S>
void grad_x(const GridSample& params, const Workers& workers) {
  if constexpr (std::is_same_v<S, Bilinear>) {
    if (is_summed_as_cells(params)) return grad_x_from_cells(params, workers);
  }
  const int64_t channels = params.channels, pixels = params.pixels;
  const int64_t images = params.x_batch.slices(), entries = params.x_batch.entries();
  const int64_t tiles = ceil_div(params.points, S::kTilePoints);
  const auto points_of = [&](int64_t tile) {
    return Range{0, params.points}.from(tile * S::kTilePoints, S::kTilePoints);
  };
  const double cycles = 0.5 * images * pixels * channels +
                        (4 + S::kTaps * (1 + 0.2 * channels)) * entries * params.points;
  if (is_sparse_gradient<S>(params)) return grad_x_in_place(params, Planner<S>(params), workers);
  const Streaming streaming = streaming_of("grid_sample_grad_x", params.x_bytes(), params);
  const bool streams = streaming.is_on();
  if (const int64_t each = images_per_band<S>(params); each > 1)
    return grad_x_in_stacks<S>(params, each, cycles, streams, workers);

  const int32_t gap = gap_for<S>(params);
  const Planner<S> planner(params, gap);
  const int64_t places = pixels + pixels / params.sizes[0] * gap;
  const int threads = workers.threads_for(cycles);
  Cut cut = choose_cut(params, places, threads, 0);
  const bool has_bands = cut.band_pixels < places && entries * tiles > 0;
  const Scratch reach_memory(has_bands ? entries * tiles * sizeof(Range) : 0);
  Range* const reach = reach_memory.as<Range>();
  if (has_bands) {
    workers.for_each(entries * tiles, S::kTilePoints, [&](int64_t item) {
      reach[item] = planner.reach(item / tiles, points_of(item % tiles));
    });
    double total = 0;
    for (int64_t item = 0; item < entries * tiles; ++item) total += reach[item].size();
    cut = choose_cut(params, places, threads, total / (entries * tiles));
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
        scatter_tile(params, planner, entry, y_of(params, entry), {part.channels, points_of(tile)},
                     band, sums);
      }
    }
    write_band(image_of(params.x, image, channels, pixels, params.x_channel_last, streams), part,
               params.sizes[0], gap, sums, block);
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

}  // namespace

void grid_sample_grad_x(const GridSample& params, const Workers& workers) {
  with_stencil(params, [&](auto stencil) { grad_x<decltype(stencil)>(params, workers); });
}

}  // namespace jax_cann::JAX_CANN_ISA
