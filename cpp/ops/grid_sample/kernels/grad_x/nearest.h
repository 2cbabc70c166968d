// Adding a tile's share of the gradient in x, for nearest points in an image of one channel.
#pragma once

#include "ops/grid_sample/geometry/nearest.h"

namespace jax_cann::JAX_CANN_ISA::grid_sample {

// `dy` is 0 in spare lanes. Points outside the band go to the spare pixels of rows.h.
template <class S>
__attribute__((noinline)) void scatter_nearest(const Locator<S>& locator, const TileGrid<S>& grid,
                                               const float* dy, Range band, float* sums) {
  const NearestTaps<S> nearest(locator.axes(), grid);
  const auto begin = static_cast<int32_t>(band.begin);
  const auto size = static_cast<uint32_t>(band.size());
  const Words spare = bits_as<Words>(lane_numbers()) + size;
  const int64_t count = grid.count();
  uint32_t slots[S::kTilePoints];
  const auto* group = nearest.groups();
  for (int64_t first = 0; first < count; first += kLanes, ++group) {
    const Ints local = (group->pixel - begin) | ~group->is_inside;
    write_as(slots + first, min(bits_as<Words>(local), spare));
  }
  const float* const coordinates = grid.coordinates();
  for (int64_t first = 0; first < count; first += kLanes) {
    // The additions are quicker than memory brings the next tiles.
    prefetch_later_group<S>(coordinates, first);
    prefetch<Cache::kSecond>(dy, first + kToLaterTile<S>);
    prefetch(sums, slots[first] + kToLaterTile<S>);
    JAX_CANN_UNROLL
    for (int lane = 0; lane < kLanes; ++lane) sums[slots[first + lane]] += dy[first + lane];
  }
}

}  // namespace jax_cann::JAX_CANN_ISA::grid_sample
