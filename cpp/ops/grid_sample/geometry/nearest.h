// The taps of a tile of nearest points. Each has one pixel, and needs no weights.
#pragma once

#include "ops/grid_sample/geometry/locator.h"

namespace jax_cann::JAX_CANN_ISA::grid_sample {

// A group's plan.
struct NearestTap {
  Ints pixel;  // in the image, even for a point that is not
  Mask is_inside;
};

template <class S>
JAX_CANN_INLINE void find_nearest(const Axes<S>& axes, const Floats (&point)[S::kAxes],
                                  NearestTap& group) {
  Ints pixel = {};
  Mask is_inside = splat(-1);
  JAX_CANN_UNROLL
  for (int i = 0; i < S::kAxes; ++i) {
    const Nearest nearest = nearest_to(axes[i], point[i]);
    pixel += i == 0 ? nearest.index : nearest.index * axes[i].stride;
    is_inside &= nearest.is_inside;
  }
  group.pixel = pixel;
  group.is_inside = is_inside;
}

template <class S>
class NearestTaps {
 public:
  JAX_CANN_INLINE NearestTaps(const Axes<S>& axes, const TileGrid<S>& grid) {
    with_padding(axes[0].padding, [&](auto padding) JAX_CANN_INLINE_LAMBDA {
      find<decltype(padding)::value>(axes, grid);
    });
    if (!grid.is_stack()) return;
    const Stack stack = grid.stack();
    NearestTap* group = groups_;
    grid.for_each_first([&](int64_t first)
                            JAX_CANN_INLINE_LAMBDA { group++->pixel += stack.starts(first); });
  }

  const NearestTap* groups() const { return groups_; }

 private:
  template <Padding kPadding>
  __attribute__((noinline)) void find(const Axes<S>& given, const TileGrid<S>& grid) {
    const Axes<S> axes = padded<kPadding>(given);
    const float* const coordinates = grid.coordinates();
    NearestTap* group = groups_;
    grid.for_each_first([&](int64_t first) JAX_CANN_INLINE_LAMBDA {
      Floats point[S::kAxes];
      read_group<S>(coordinates + first * S::kAxes, point);
      find_nearest<S>(axes, point, *group++);
    });
  }

  NearestTap groups_[S::kTileGroups];
};

}  // namespace jax_cann::JAX_CANN_ISA::grid_sample
