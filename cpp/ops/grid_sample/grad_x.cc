// The gradient in x. One task owns a block of channels in a band of pixels, and adds the points
// that reach it in a fixed order. Every sum therefore has one order however the image is cut up,
// and nothing is atomic.
#include "ops/grid_sample/scatter.h"
#include "ops/grid_sample/scatter_cells.h"
#include "ops/grid_sample/scatter_narrow_rows.h"
#include "ops/grid_sample/scatter_one_channel.h"
#include "ops/grid_sample/scatter_picks.h"
#include "ops/grid_sample/walk.h"

namespace jax_cann::JAX_CANN_ISA {
namespace {

constexpr int64_t kCachedBandBytes = 256 << 10;
constexpr int64_t kLargestBandBytes = 16 << 20;

// The width of the sums for `channels`: 1, or a power of two from 4 on.
int block_for(int64_t channels) {
  int block = channels == 1 ? 1 : 4;
  while (block < channels && block < kWidestBlock) block *= 2;
  return block;
}

// How each image is cut into tasks.
struct Cut {
  int block;
  int64_t band_pixels;
};

// A tile is planned again for each band that it reaches, so bands stay well above `mean_reach`
// unless threads would idle or the sums grow too large.
Cut choose_cut(const GridSample& params, int threads, double mean_reach) {
  const int64_t images = params.x_batch.slices();
  int block = block_for(params.channels);
  const auto blocks = [&] { return images * ceil_div(params.channels, block); };
  const auto pixels_in = [&](int64_t bytes) { return bytes / (block * int64_t{sizeof(float)}); };
  const bool is_local = 8 * mean_reach < params.pixels;
  if (!is_local) {
    while (block > 16 && blocks() < 4 * threads) block /= 2;
    while (block > 4 && blocks() < threads) block /= 2;
  }
  // Finding each tile's reach costs a pass over the grid, which small images do not repay.
  if (params.pixels <= pixels_in(4 * kCachedBandBytes) && blocks() % threads == 0)
    return {block, params.pixels};
  const int64_t wanted = most(pixels_in(kCachedBandBytes), static_cast<int64_t>(4 * mean_reach));
  // Each band scans the reach of every tile, which bounds their useful number.
  int64_t bands = least(ceil_div(params.pixels, wanted), 256 * threads);
  bands = most(bands, ceil_div(params.pixels, pixels_in(kLargestBandBytes)));
  while (blocks() * bands < 8 * threads && blocks() * bands % threads != 0) ++bands;
  return {block, ceil_div(params.pixels, bands)};
}

template <class S>
void scatter_tile(const GridSample& params, const Planner<S>& planner, int64_t entry,
                  const Region& tile, Range band, float* sums) {
  const TileGrid<S> grid(params, entry, tile.points, Tail::kRepeats);
  const Image y = y_of(params, entry);
  alignas(Floats) float stage[kWidestBlock * S::kTilePoints + kTileSlack];
  if (params.channels == 1) {
    const View dy = read_tile(y, tile, grid.is_whole_vectors(), stage, S::kTilePoints);
    if constexpr (S::kWidth == 1) {
      return scatter_picks(planner, grid, dy.data, band, sums);
    } else if (scatter_one_channel(planner, grid, dy.data, band, sums)) {
      return;
    }
  }
  const int block = block_for(tile.channels.size());
  const View dy = rows_to_read(y, params.points, tile, block, stage, block);
  if constexpr (S::kWidth > 1) {
    // A block of a wider image must add in the same order as any other.
    const bool is_narrow = params.channels > 1 && params.channels <= 4;
    if (is_narrow && scatter_narrow_rows(planner, grid, dy, params.channels, band, sums)) return;
  }
  Weights<S> groups[S::kTileGroups];
  planner.plan(grid, grid.groups(), groups);
  scatter_block<S>(block, groups, tile.points.size(), dy, band, sums);
}

template <class S>
void grad_x(const GridSample& params, const Workers& workers) {
  if constexpr (std::is_same_v<S, Bilinear>) {
    if (is_summed_as_cells(params)) return grad_x_from_cells(params, workers);
  }
  const Planner<S> planner(params);
  const int64_t channels = params.channels, pixels = params.pixels;
  const int64_t images = params.x_batch.slices(), entries = params.x_batch.entries();
  const int64_t tiles = ceil_div(params.points, S::kTilePoints);
  const auto points_of = [&](int64_t tile) {
    return Range{0, params.points}.from(tile * S::kTilePoints, S::kTilePoints);
  };
  const double cycles = 0.5 * images * pixels * channels +
                        (4 + S::kTaps * (1 + 0.2 * channels)) * entries * params.points;
  const int threads = workers.threads_for(cycles);

  Cut cut = choose_cut(params, threads, 0);
  const bool has_bands = cut.band_pixels < pixels && entries * tiles > 0;
  const Scratch reach_memory(has_bands ? entries * tiles * sizeof(Range) : 0);
  Range* const reach = reach_memory.as<Range>();
  if (has_bands) {
    workers.for_each(entries * tiles, S::kTilePoints, [&](int64_t item) {
      reach[item] = planner.reach(item / tiles, points_of(item % tiles));
    });
    double total = 0;
    for (int64_t item = 0; item < entries * tiles; ++item) total += reach[item].size();
    cut = choose_cut(params, threads, total / (entries * tiles));
  }

  const bool streams = is_worth_streaming(images * pixels * channels * size_of(params.x.dtype));
  const auto fill_band = [&](int64_t image, const Region& part, float* sums) {
    const Range band = part.points;
    const int block = block_for(part.channels.size());
    std::memset(sums - kSparePixels, 0,
                (kSparePixels + (band.size() + kSparePixels) * block) * sizeof(float));
    for (int64_t sharer = 0; sharer < params.x_batch.sharers(); ++sharer) {
      const int64_t entry = params.x_batch.entry_of(image, sharer);
      for (int64_t tile = 0; tile < tiles; ++tile) {
        const Range reached = has_bands ? reach[entry * tiles + tile] : band;
        if (reached.end <= band.begin || reached.begin >= band.end) continue;
        scatter_tile(params, planner, entry, {part.channels, points_of(tile)}, band, sums);
      }
    }
    write_rows(image_of(params.x, image, channels, pixels, params.x_channel_last, streams), part,
               sums, block);
  };

  const int64_t blocks = ceil_div(channels, cut.block), bands = ceil_div(pixels, cut.band_pixels);
  const int64_t tasks = images * bands * blocks;
  workers.for_ranges(tasks, cycles / tasks, [&](Range range) {
    const Scratch sums((kSparePixels + (cut.band_pixels + kSparePixels) * cut.block) *
                       sizeof(float));
    for (int64_t task = range.begin; task < range.end; ++task) {
      const Region part = {
          Range{0, channels}.from(task % blocks * cut.block, cut.block),
          Range{0, pixels}.from(task / blocks % bands * cut.band_pixels, cut.band_pixels)};
      fill_band(task / blocks / bands, part, sums.as<float>() + kSparePixels);
    }
  });
}

}  // namespace

void grid_sample_grad_x(const GridSample& params, const Workers& workers) {
  with_stencil(params, [&](auto stencil) { grad_x<decltype(stencil)>(params, workers); });
}

}  // namespace jax_cann::JAX_CANN_ISA
