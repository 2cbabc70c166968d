// The plan of a tile in a channels-first image. Each group goes the cheapest way that is open to
// it: as a window, as a patch, as a box, or by the Planner.
#pragma once

#include "ops/grid_sample/boxes.h"
#include "ops/grid_sample/patches.h"
#include "ops/grid_sample/walk.h"
#include "ops/grid_sample/windows.h"

namespace jax_cann::JAX_CANN_ISA {

template <class S, class BoxItem, class Group, bool kUsesPatches = false>
struct PlanarPlan {
  JAX_CANN_INLINE PlanarPlan(const Job<S>& job, Range points)
      : points(points), grid(job.params, job.entry, points, Tail::kOverlaps) {
    const Axes<S>& axes = job.planner.axes();
    GroupSet rest = grid.groups();
    if (Stack::is_tile(job.params, points)) {
      plan_stack(job);
      return;
    }
    if (!patches.replace_windows(axes, job.params.channels, job.x.data.dtype))
      rest = rest - windows.take(axes, grid, job.params.channels);
    boxed = patches.take(axes, grid, rest, job.params.channels, job.x.data.dtype);
    if (job.planner.has_room_for_box()) boxed = boxed + boxes.take(axes, grid, rest - boxed);
    planned = rest - boxed;
    if (!planned.empty()) plan(job, planned);
  }

  // For when the boxes gave a NaN.
  void plan_boxes(const Job<S>& job) {
    plan(job, boxed);
    planned = planned + boxed;
    boxed = {};
  }

  Range points;
  GroupSet boxed;  // patches included
  GroupSet planned;
  TileGrid<S> grid;
  Windows<S> windows;
  std::conditional_t<kUsesPatches, Patches<S>, NoPatches> patches;
  Boxes<S, BoxItem> boxes;
  Group groups[S::kTileGroups];

 private:
  void plan(const Job<S>& job, GroupSet chosen) {
    job.planner.plan(grid, chosen, groups);
    if (!Stack::is_tile(job.params, points)) return;
    const Stack stack(job.params, points);
    for (const int64_t group : chosen) groups[group].move(stack.starts(grid.first_of(group)));
  }

  __attribute__((noinline)) void plan_stack(const Job<S>& job) {
    boxed = {};
    if (job.planner.has_room_for_box()) boxed = boxes.take(job.planner.axes(), grid, grid.groups());
    const Stack stack(job.params, points);
    const int64_t last_row = job.planner.row_start(Planner<S>::kRows - 1);
    with_type(job.x.data, [&](const auto* x) JAX_CANN_INLINE_LAMBDA {
      for (BoxItem* box = boxes.begin(); box != boxes.end(); ++box) {
        box->corner += stack.starts(box->first);
        // The hardware cannot guess where in the next image a lookup goes.
        for (const int lane : {0, kLanes - 1}) {
          prefetch<Cache::kSecond>(x, box->corner[lane]);
          prefetch<Cache::kSecond>(x, box->corner[lane] + last_row);
        }
      }
    });
    planned = grid.groups() - boxed;
    if (!planned.empty()) plan(job, planned);
  }
};

}  // namespace jax_cann::JAX_CANN_ISA
