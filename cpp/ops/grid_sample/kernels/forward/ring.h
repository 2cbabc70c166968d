// Locating and sampling several tiles in one loop, some groups apart. With few channels the two
// cost about the same, and one is arithmetic where the other is loads, so they overlap. The
// distance keeps the loads from waiting for the long chain behind their addresses.
#pragma once

#include "ops/grid_sample/geometry/tile_grid.h"

namespace jax_cann::JAX_CANN_ISA::grid_sample {

// Calls `locate(point, slot)` for each group of a vector of points or more, and later
// `use(first, slot)`. The last group overlaps the one before. One more level of lambdas inside
// those makes GCC keep their captures in memory, which costs a third on AVX2.
template <class S, class Slot, class Locate, class Use>
JAX_CANN_INLINE void pipeline(const float* coordinates, int64_t points, Locate locate, Use use) {
  constexpr int64_t kSlots = tuning::pipeline::kGroups;
  Slot ring[kSlots];
  const auto slot_of = [&](uint64_t group) JAX_CANN_INLINE_LAMBDA { return ring + group % kSlots; };
  const auto first_of = [&](int64_t group) JAX_CANN_INLINE_LAMBDA {
    return least(group * kLanes, points - kLanes);
  };
  const auto locate_at = [&](int64_t first, Slot* slot) JAX_CANN_INLINE_LAMBDA {
    Floats point[S::kAxes];
    read_group<S>(coordinates + first * S::kAxes, point);
    locate(point, *slot);
  };
  const int64_t groups = ceil_div(points, kLanes);
  for (int64_t group = -kSlots; group < groups; ++group) {
    Slot* const slot = slot_of(group);
    if (__builtin_expect(group >= 0, true)) use(first_of(group), *slot);
    if (__builtin_expect(group + kSlots < groups, true)) locate_at(first_of(group + kSlots), slot);
  }
}

}  // namespace jax_cann::JAX_CANN_ISA::grid_sample
