// Reading many planes a block at a time, as if each block were an image of the batch. Threads then
// share out the planes instead of each reading them all, and a repacked block stays in a core's own
// cache.
#pragma once

#include "ops/grid_sample/repacking.h"

namespace jax_cann::JAX_CANN_ISA {

// How many blocks to cut the channels into. Each plans the points again, which very many points do
// not repay.
template <class S>
int64_t channel_blocks(const GridSample& params) {
#if defined(JAX_CANN_SANITIZE)
  constexpr int64_t kFewestPoints = 16, kFewestValues = 0;  // so that random calls go both ways
#else
  constexpr int64_t kFewestPoints = 64, kFewestValues = 1 << 16;
#endif
  constexpr int64_t kFewestBlocks = 4, kFewTiles = 8;
  if (params.x_channel_last || params.y_channel_last || params.points < kFewestPoints) return 1;
  const double reads = reads_per_pixel<S>(params);
  if (reads > 8) return 1;
  // Where repacking is most of the work, narrow rows speed it up.
  int64_t block =
      most(reads >= kFewestColdReads && reads < 2 ? 8 : 16, kFewestValues / params.pixels);
  while (block * kFewestBlocks <= params.channels && params.channels % block != 0) ++block;
  if (block * kFewestBlocks > params.channels) return 1;
  // Points that follow the rows read each part of a plane once, whichever thread has them.
  const bool has_few_tiles = params.x_batch.entries() * params.points < kFewTiles * S::kTilePoints;
  const bool is_repacked_volume = S::kTaps == 8 && reads >= 2 && block % 16 == 0;
  const bool gains =
      has_few_tiles || is_repacked_volume || coherence(params, Planner<S>(params)) < kFollowsRows;
  return gains ? params.channels / block : 1;
}

inline GridSample in_channel_blocks(GridSample params, int64_t blocks) {
  params.channels /= blocks;
  params.x_batch = params.x_batch.with_axis(blocks, blocks);
  params.y_batch = params.y_batch.with_axis(blocks, blocks);
  params.grid_batch = params.grid_batch.with_axis(blocks, 1);
  return params;
}

}  // namespace jax_cann::JAX_CANN_ISA
