// The plan of a tile for the kernels that have a point in each lane. Each group goes the cheapest
// way that is open to it: as a window, as a patch, as a box, or by the Planner.
#pragma once

#include "ops/grid_sample/boxes.h"
#include "ops/grid_sample/narrow_windows.h"
#include "ops/grid_sample/patches.h"

namespace jax_cann::JAX_CANN_ISA {

template <class S, class BoxItem, class Group, bool kUsesPatches = false>
struct PointPlan {
  JAX_CANN_INLINE PointPlan(const Job<S>& job, Range points)
      : points(points), grid(job.params, job.entry, points, Tail::kOverlaps) {
    const Axes<S>& axes = job.planner.axes();
    GroupSet rest = grid.groups();
    const bool is_stack = Stack::is_tile(job.params, points);
    if (!is_stack && (job.x.is_planar() || suits_narrow_windows(job))) {
      if (!patches.replace_windows(axes, job.params.channels, job.x.data.dtype))
        rest = rest - windows.take(axes, grid, job.params.channels);
      boxed = patches.take(axes, grid, rest, job.params.channels, job.x.data.dtype);
    }
    if (job.planner.has_room_for_box()) boxed = boxed + boxes.take(axes, grid, rest - boxed);
    if (is_stack) move_boxes_up(job);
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
  GroupSet boxed = {};  // patches included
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

  __attribute__((noinline)) void move_boxes_up(const Job<S>& job) {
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
  }
};

}  // namespace jax_cann::JAX_CANN_ISA
