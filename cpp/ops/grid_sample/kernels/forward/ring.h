// Locating and sampling several tiles in one loop, some groups apart. With few channels the two
// cost about the same, and one is arithmetic where the other is loads, so they overlap. The
// distance keeps the loads from waiting for the long chain behind their addresses.
#pragma once

#include "ops/grid_sample/geometry/tile_grid.h"

namespace jax_cann::JAX_CANN_ISA::grid_sample {

// Calls `locate(point, slot)` for each group of more than a ring of points, and later
// `use(first, slot)`. The last group overlaps the one before. One more level of lambdas inside
// those makes GCC keep their captures in memory, which costs a third on AVX2.
template <class S, class Slot, class Locate, class Use>
JAX_CANN_INLINE void pipeline(const float* coordinates, int64_t points, Locate locate, Use use) {
  constexpr int64_t kSlots = tuning::pipeline::kGroups;
  Slot ring[kSlots];
  const auto slot_of = [&](uint64_t group) JAX_CANN_INLINE_LAMBDA { return ring + group % kSlots; };
  const auto locate_at = [&](int64_t first, Slot* slot) JAX_CANN_INLINE_LAMBDA {
    Floats point[S::kAxes];
    read_group<S>(coordinates + first * S::kAxes, point);
    locate(point, *slot);
  };
  // The main loop leaves out the last group, and so need not ask whether one overlaps.
  const int64_t last = ceil_div(points, kLanes) - 1;
  for (int64_t group = 0; group < kSlots; ++group) locate_at(group * kLanes, ring + group);
  int64_t group = 0;
  for (; group + kSlots < last; ++group) {
    Slot* const slot = slot_of(group);
    use(group * kLanes, *slot);
    locate_at((group + kSlots) * kLanes, slot);
  }
  for (; group <= last; ++group) {
    use(least(group * kLanes, points - kLanes), *slot_of(group));
    if (group + kSlots == last) locate_at(points - kLanes, slot_of(group));
  }
}

}  // namespace jax_cann::JAX_CANN_ISA::grid_sample
