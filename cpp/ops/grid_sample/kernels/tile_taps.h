// The taps of a tile, for the kernels that have a point in each lane. Each group goes the cheapest
// way that is open to it: as a window, as a patch, as a box, or by the Locator.
#pragma once

#include "ops/grid_sample/geometry/boxes.h"
#include "ops/grid_sample/geometry/windows.h"
#include "ops/grid_sample/kernels/tap_prefetch.h"

namespace jax_cann::JAX_CANN_ISA::grid_sample {

// For the kernels that have none.
struct NoPatches {
  template <class... Arguments>
  GroupSet take(const Arguments&...) {
    return {};
  }
};

template <class S, class BoxItem, class Group, class Patches = NoPatches>
struct TileTaps {
  JAX_CANN_INLINE TileTaps(const Job<S>& job, Range points)
      : points(points), grid(job.params, job.entry, points, Tail::kOverlaps) {
    const Axes<S>& axes = job.locator.axes();
    GroupSet rest = grid.groups();
    if (job.takes(Path::kWindows)) rest = rest - windows.take(axes, grid, job.params.channels);
    if (job.takes(Path::kPatches)) patched = patches.take(axes, grid, rest, job.x.data.dtype);
    if (job.takes(Path::kBoxes)) boxed = boxes.take(axes, grid, rest - patched);
    if (!windows.empty()) job.params.plan.note(Path::kWindows);
    if (!patched.empty()) job.params.plan.note(Path::kPatches);
    if (!boxed.empty()) job.params.plan.note(Path::kBoxes);
    planned = rest - patched - boxed;
    if (!planned.empty()) job.locator.plan(grid, planned, groups);
  }

  // For when the patches or boxes gave a NaN, which may come from a pixel that is no tap.
  void plan_doubtful(const Job<S>& job) {
    const GroupSet doubtful = patched + job.locator.at_edges(grid, boxed);
    job.locator.plan(grid, doubtful, groups);
    planned = planned + doubtful;
    patched = boxed = {};
  }

  // These call `body(some)` to cover the boxes, or the planned groups, for a pass over planes.
  template <class Body>
  JAX_CANN_INLINE void prefetching_boxes(const Job<S>& job, Range channels, Body body) const {
    prefetching_taps(job, channels, boxes.span(), &BoxItem::corner, body);
  }
  template <class Body>
  JAX_CANN_INLINE void prefetching_planned(const Job<S>& job, Range channels, Body body) const {
    const auto corner_of = [&](int64_t group) -> const Ints& { return groups[group].corner; };
    prefetching_taps(job, channels, planned, corner_of, body);
  }

  Range points;
  GroupSet patched = {};
  GroupSet boxed = {};  // and not yet looked at by `plan_doubtful`
  GroupSet planned;
  TileGrid<S> grid;
  Windows<S> windows;
  Patches patches;
  Boxes<S, BoxItem> boxes;
  Group groups[S::kTileGroups];
};

}  // namespace jax_cann::JAX_CANN_ISA::grid_sample
