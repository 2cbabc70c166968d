// Adds one tile's share of the gradient in x. A tile that is no set of boxes goes the general way.
#pragma once

#include "ops/grid_sample/kernels/grad_x/nearest.h"
#include "ops/grid_sample/kernels/grad_x/one_channel.h"
#include "ops/grid_sample/kernels/grad_x/quads.h"
#include "ops/grid_sample/kernels/grad_x/rows.h"

namespace jax_cann::JAX_CANN_ISA::grid_sample {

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
void scatter_tile(const GridSample& params, const Locator<S>& locator, int64_t entry,
                  const Image& y, const Region& tile, Range band, float* sums) {
  const TileGrid<S> grid(params, entry, tile.points, Tail::kRepeats);
  alignas(Floats) float stage[kWidestBlock * S::kTilePoints + kTileSlack];
  const Plan& plan = params.plan;
  if constexpr (kHasQuads<S>) {
    if (params.channels == 1 && plan.has(S::kWidth == 1 ? Path::kNearest : Path::kBoxes)) {
      const View dy = read_tile(y, tile, grid.is_whole_vectors(), stage, S::kTilePoints);
      if constexpr (S::kWidth == 1) {
        return scatter_nearest(locator, grid, dy.data, band, sums);
      } else if (scatter_one_channel(locator, grid, dy.data, band, sums)) {
        return plan.note(Path::kBoxes);
      }
    }
  }
  const int block = block_for(tile.channels.size());
  const View dy = rows_to_read(y, params.points, tile, block, stage, block);
  if constexpr (kHasQuads<S> && S::kWidth > 1) {
    if (params.channels > 1 && plan.has(Path::kBoxes) &&
        scatter_as_quads(locator, grid, dy, params.channels, band, sums))
      return plan.note(Path::kBoxes);
  }
  Weights<S> groups[S::kTileGroups];
  locator.plan(grid, grid.groups(), groups);
  scatter_block<S>(block, groups, tile.points.size(), dy, band, sums);
}

}  // namespace jax_cann::JAX_CANN_ISA::grid_sample
