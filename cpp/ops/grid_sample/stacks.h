// In a batch of lookups, as in RAFT, an entry has too few points to repay a tile. The grids follow
// each other in memory, so one tile covers a stack of entries. Each point is planned in the first
// of their channels-first images, and then moved to its own.
#pragma once

#include "ops/grid_sample/crops.h"

namespace jax_cann::JAX_CANN_ISA {

// 1 where the call has no stacks.
template <class S>
int64_t entries_per_stack(const GridSample& params) {
  // From 17 points on, images that miss the caches gain more from crops.h, which needs the pauses
  // between entries.
  const int64_t most_points = crops_ahead<S>(params) > 0 ? 16 : 127;
  const bool is_dense = params.x_batch.sharers() == 1 && params.grid_batch.sharers() == 1 &&
                        params.y_batch.sharers() == 1;
  // Several channels pass through a copy of y, which only the smallest entries repay.
  const bool has_few_channels =
      params.channels == 1 ||
      (!params.x_channel_last && params.channels <= (S::kWidth == 4 ? 7 : 32) &&
       params.points <= 50 && params.channels * params.points * most(S::kTaps, 4) <= 1600);
  if (!is_dense || !has_few_channels || params.points > most_points) return 1;
  return most(least(S::kTilePoints / params.points, INT32_MAX / params.pixels / params.channels),
              1);
}

// The tile of a stack starts at its first entry's first point, and ends past that entry.
class Stack {
 public:
  static bool is_tile(const GridSample& params, Range points) { return points.end > params.points; }

  JAX_CANN_INLINE Stack(const GridSample& params, Range points)
      : last_point_(points.end - 0.5f),
        entries_per_point_(1.0f / params.points),
        image_size_(static_cast<int32_t>(params.channels * params.pixels)) {}

  // From the first image to each point's own, for the group at `first`.
  JAX_CANN_INLINE Ints starts(int64_t first) const {
    // Half a point on, no rounding reaches another entry.
    const Floats points = to_floats(lane_numbers() + static_cast<int32_t>(first)) + 0.5f;
    return to_ints(min(points, splat(last_point_)) * entries_per_point_) * image_size_;
  }

 private:
  float last_point_;
  float entries_per_point_;
  int32_t image_size_;
};

}  // namespace jax_cann::JAX_CANN_ISA
