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
    if (!patches.replace_windows(axes, job.params.channels, job.x.data.dtype))
      rest = rest - windows.take(axes, grid, job.params.channels);
    boxed = patches.take(axes, grid, rest, job.params.channels, job.x.data.dtype);
    if (job.planner.has_room_for_box()) boxed = boxed + boxes.take(axes, grid, rest - boxed);
    planned = rest - boxed;
    if (!planned.empty()) job.planner.plan(grid, planned, groups);
  }

  // For when the boxes gave a NaN.
  void plan_boxes(const Planner<S>& planner) {
    planner.plan(grid, boxed, groups);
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
};

}  // namespace jax_cann::JAX_CANN_ISA
