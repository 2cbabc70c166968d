// Planning and sampling several tiles in one loop, some groups apart. With few channels the two
// cost about the same, and one is arithmetic where the other is loads, so they overlap. The gap
// keeps the loads from waiting for the long chain behind their addresses.
#pragma once

#include "ops/grid_sample/courses.h"
#include "ops/grid_sample/tile_grid.h"

namespace jax_cann::JAX_CANN_ISA {

constexpr int64_t kPipelineGroups = 16, kPipelinePoints = kPipelineGroups * kLanes;

struct Step {
  int64_t group;
  int64_t first;     // its first point
  int64_t to_later;  // from there to results that are worth asking for
};

// Calls `plan(point, slot)` for each group of the course, and later `use(step, slot)`. One more
// level of lambdas inside those makes GCC keep their captures in memory, which costs a third on
// AVX2.
template <class S, class Slot, class Course, class Plan, class Use>
JAX_CANN_INLINE void pipeline(const float* coordinates, const Course& course, Plan plan, Use use) {
  static_assert(kGridAhead<S> <= kGuessedPoints);
  Slot ring[kPipelineGroups];
  const auto slot_of = [&](uint64_t group)
                           JAX_CANN_INLINE_LAMBDA { return ring + group % kPipelineGroups; };
  const auto distance = [&](int64_t group, int64_t points) JAX_CANN_INLINE_LAMBDA {
    return course.first_of(group + points / kLanes) - course.first_of(group);
  };
  const auto plan_at = [&](int64_t group, int64_t first, Slot* slot) JAX_CANN_INLINE_LAMBDA {
    Floats point[S::kAxes];
    read_group<S>(coordinates + first * S::kAxes, point, distance(group, kGridAhead<S>));
    plan(point, *slot);
  };
  const int64_t last = course.groups() - 1;
  for (int64_t group = 0; group <= least(last, kPipelineGroups - 1); ++group)
    plan_at(group, course.exact_first_of(group), ring + group);
  int64_t group = 0;
  for (; group + kPipelineGroups < last; ++group) {
    Slot* const slot = slot_of(group);
    use(Step{group, course.first_of(group), distance(group, kStreamAhead)}, *slot);
    plan_at(group + kPipelineGroups, course.first_of(group + kPipelineGroups), slot);
  }
  for (; group <= last; ++group) {
    use(Step{group, course.exact_first_of(group), distance(group, kStreamAhead)}, *slot_of(group));
    if (group + kPipelineGroups == last) plan_at(last, course.exact_first_of(last), slot_of(group));
  }
}

}  // namespace jax_cann::JAX_CANN_ISA
