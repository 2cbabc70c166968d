// Planning and sampling several tiles in one loop, some groups apart. With few channels the two
// cost about the same, and one is arithmetic where the other is loads, so they overlap. The gap
// keeps the loads from waiting for the long chain behind their addresses.
#pragma once

#include "ops/grid_sample/tile_grid.h"

namespace jax_cann::JAX_CANN_ISA {

constexpr int64_t kPipelineGroups = 16, kPipelinePoints = kPipelineGroups * kLanes;

// Calls `plan(point, slot)` for each group of `count` points, and later `use(first_point, slot)`.
// There are more than kPipelinePoints, and the last group overlaps the one before.
template <class S, class Slot, class Plan, class Use>
JAX_CANN_INLINE void pipeline(const float* coordinates, int64_t count, Plan plan, Use use) {
  Slot ring[kPipelineGroups];
  const auto slot_of = [&](uint64_t first) JAX_CANN_INLINE_LAMBDA {
    return ring + first / kLanes % kPipelineGroups;
  };
  const auto plan_at = [&](int64_t first, Slot* slot) JAX_CANN_INLINE_LAMBDA {
    Floats point[S::kAxes];
    read_group<S>(coordinates + first * S::kAxes, point);
    plan(point, *slot);
  };
  const int64_t last = count - kLanes;
  for (int64_t i = 0; i < kPipelineGroups; ++i) plan_at(i * kLanes, ring + i);
  int64_t first = 0;
  for (; first + kPipelinePoints < last; first += kLanes) {
    Slot* const slot = slot_of(first);
    use(first, *slot);
    plan_at(first + kPipelinePoints, slot);
  }
  for (const int64_t makes_room = first; first < count; first += kLanes) {
    use(least(first, last), *slot_of(first));
    if (first == makes_room) plan_at(last, slot_of(first));
  }
}

}  // namespace jax_cann::JAX_CANN_ISA
