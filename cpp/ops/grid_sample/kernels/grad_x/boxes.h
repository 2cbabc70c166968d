// What the scatters of few channels share. They add each point to its whole box, a row at a time,
// with the weight 0 for a pixel that is no tap. That is right only where dy is finite.
#pragma once

#include "ops/grid_sample/geometry/boxes.h"
#include "ops/grid_sample/kernels/blend.h"

namespace jax_cann::JAX_CANN_ISA::grid_sample {

// Calls `body(group, corner, blend)` for the groups in order. Returns false, perhaps after
// some calls, unless all of them are boxes.
template <class S, class Body>
JAX_CANN_INLINE bool for_each_box(const Locator<S>& locator, const TileGrid<S>& grid, Body body) {
  if constexpr (kHasBoxes<S>) {
    Boxes<S> boxes;
    if (boxes.take(locator.axes(), grid, grid.groups()) != grid.groups()) return false;
    int64_t g = 0;
    for (const Box<S>& box : boxes) body(g++, box.corner, Blend<S>(box));
  } else {
    Factors<S> groups[S::kTileGroups];
    locator.plan(grid, grid.groups(), groups);
    for (const int64_t g : grid.groups()) {
      if (!groups[g].is_box()) return false;
      body(g, groups[g].corner, Blend<S>(groups[g]));
    }
  }
  return true;
}

// In an image of one line, as in a stereo lookup, a box's other rows have weight only by wrapping.
template <class S>
JAX_CANN_INLINE bool weighs_one_row(const Locator<S>& locator) {
  const Axis& down = locator.axes()[1];
  return S::kAxes == 2 && down.size == 1 && down.padding != Padding::kWrap;
}

// Finds the rows of boxes in a band. Those outside it go to the spare pixels of rows.h.
template <class S>
class BandRows {
 public:
  static constexpr int kRows = Locator<S>::kRows;

  JAX_CANN_INLINE BandRows(const Locator<S>& locator, Range band)
      : size_(static_cast<int32_t>(band.size())) {
    JAX_CANN_UNROLL
    for (int row = 0; row < kRows; ++row)
      starts_[row] = static_cast<int32_t>(locator.row_start(row) - band.begin);
  }

  JAX_CANN_INLINE Mask touches(Ints corner, int row) const {
    return is_below(corner + starts_[row] + (S::kWidth - 1), size_ + S::kWidth - 1);
  }

  // Groups take turns at the spare pixels, so that their additions do not wait for each other.
  JAX_CANN_INLINE Ints first_pixel(Ints corner, int row, int64_t group) const {
    const Ints spare = splat(static_cast<int32_t>(size_ + S::kWidth * (group & 7)));
    return touches(corner, row) ? corner + starts_[row] : spare;
  }

 private:
  int32_t size_;
  int32_t starts_[kRows];
};

}  // namespace jax_cann::JAX_CANN_ISA::grid_sample
