// The plan of a tile for the kernels that have a point in each lane. Each group goes the cheapest
// way that is open to it: as a window, as a patch, as a box, or by the Planner.
#pragma once

#include "ops/grid_sample/boxes.h"
#include "ops/grid_sample/narrow_windows.h"
#include "ops/grid_sample/patches.h"
#include "ops/grid_sample/scout.h"

namespace jax_cann::JAX_CANN_ISA {

template <class S, class BoxItem, class Group, bool kUsesPatches = false>
struct PointPlan {
  JAX_CANN_INLINE PointPlan(const Job<S>& job, Range points)
      : points(points), grid(job.params, job.entry, points, Tail::kOverlaps) {
    const Axes<S>& axes = job.planner.axes();
    GroupSet rest = grid.groups();
    if (!grid.is_stack() && (job.x.is_planar() || suits_narrow_windows(job))) {
      if (!patches.replace_windows(axes, job.params.channels, job.x.data.dtype))
        rest = rest - windows.take(axes, grid, job.params.channels);
      patched = patches.take(axes, grid, rest, job.params.channels, job.x.data.dtype);
    }
    if (job.planner.has_room_for_box()) boxed = boxes.take(axes, grid, rest - patched);
    planned = rest - patched - boxed;
    if (!planned.empty()) job.planner.plan(grid, planned, groups);
  }

  // For when the patches or boxes gave a NaN, which may come from a pixel that is no tap.
  void plan_doubtful(const Job<S>& job) {
    const GroupSet doubtful = patched + job.planner.at_edges(grid, boxed);
    job.planner.plan(grid, doubtful, groups);
    planned = planned + doubtful;
    patched = boxed = {};
  }

  // These call `body(some)` to cover the boxes, or the planned groups, for a pass over planes.
  template <class Body>
  JAX_CANN_INLINE void scout_boxes(const Job<S>& job, Range channels, Body body) const {
    scout(job, channels, boxes.span(), &BoxItem::corner, body);
  }
  template <class Body>
  JAX_CANN_INLINE void scout_planned(const Job<S>& job, Range channels, Body body) const {
    const auto corner_of = [&](int64_t group) -> const Ints& { return groups[group].corner; };
    scout(job, channels, planned, corner_of, body);
  }

  Range points;
  GroupSet patched = {};
  GroupSet boxed = {};  // and not yet looked at by `plan_doubtful`
  GroupSet planned;
  TileGrid<S> grid;
  Windows<S> windows;
  std::conditional_t<kUsesPatches, Patches<S>, NoPatches> patches;
  Boxes<S, BoxItem> boxes;
  Group groups[S::kTileGroups];
};

}  // namespace jax_cann::JAX_CANN_ISA
