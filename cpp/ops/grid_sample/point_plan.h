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
    if (!grid.is_stack() && (job.x.is_planar() || suits_narrow_windows(job))) {
      if (!patches.replace_windows(axes, job.params.channels, job.x.data.dtype))
        rest = rest - windows.take(axes, grid, job.params.channels);
      patched = patches.take(axes, grid, rest, job.params.channels, job.x.data.dtype);
    }
    if (job.planner.has_room_for_box()) boxed = boxes.take(axes, grid, rest - patched);
    if (grid.is_stack()) ask_for_boxes(job);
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

  Range points;
  GroupSet patched = {};
  GroupSet boxed = {};  // and not yet looked at by `plan_doubtful`
  GroupSet planned;
  TileGrid<S> grid;
  Windows<S> windows;
  std::conditional_t<kUsesPatches, Patches<S>, NoPatches> patches;
  Boxes<S, BoxItem> boxes;
  Group groups[S::kTileGroups];

 private:
  // The hardware cannot guess where in the next image a lookup goes.
  __attribute__((noinline)) void ask_for_boxes(const Job<S>& job) const {
    const int64_t last_row = job.planner.row_start(Planner<S>::kRows - 1);
    const int64_t stride = job.x.point_stride;
    with_type(job.x.data, [&](const auto* x) JAX_CANN_INLINE_LAMBDA {
      for (const BoxItem& box : boxes) {
        for (const int lane : {0, kLanes - 1}) {
          prefetch<Cache::kSecond>(x, box.corner[lane] * stride);
          prefetch<Cache::kSecond>(x, (box.corner[lane] + last_row) * stride);
        }
      }
    });
  }
};

}  // namespace jax_cann::JAX_CANN_ISA
