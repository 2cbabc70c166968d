// Picks the way to add a tile's share of the gradient in x.
#pragma once

#include "ops/grid_sample/scatter.h"
#include "ops/grid_sample/scatter_narrow_rows.h"
#include "ops/grid_sample/scatter_one_channel.h"
#include "ops/grid_sample/scatter_picks.h"

namespace jax_cann::JAX_CANN_ISA {

// The width of the sums for `channels`: 1, or a power of two from 4 on.
inline int block_for(int64_t channels) {
  int block = channels == 1 ? 1 : 4;
  while (block < channels && block < kWidestBlock) block *= 2;
  return block;
}

// A float32 row of `block` channels for each pixel of a band, and the spare pixels.
class Sums {
 public:
  Sums(int64_t most_pixels, int widest_block) : memory_(bytes(most_pixels, widest_block)) {}

  float* cleared(int64_t pixels, int block) const {
    std::memset(memory_.as<float>(), 0, bytes(pixels, block));
    return memory_.as<float>() + kSparePixels;
  }

 private:
  static int64_t bytes(int64_t pixels, int block) {
    return (kSparePixels + (pixels + kSparePixels) * block) * sizeof(float);
  }

  Scratch memory_;
};

template <class S>
void scatter_tile(const GridSample& params, const Planner<S>& planner, int64_t entry,
                  const Image& y, const Region& tile, Range band, float* sums) {
  const TileGrid<S> grid(params, entry, tile.points, Tail::kRepeats);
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

}  // namespace jax_cann::JAX_CANN_ISA
