// A short way to linear taps, which treats edges like the interior. Each point is moved into the
// image and reads the box of pixels there. With zero padding, its value then fades with the
// distance that it was moved.
//
// So a point at an edge may read a pixel that is no tap of it, with a weight of 0. That is
// right only for finite values: where such a result comes out NaN, the Locator must make it again.
// Its box is the same one.
#pragma once

#include "ops/grid_sample/geometry/locator.h"

namespace jax_cann::JAX_CANN_ISA::grid_sample {

template <class S>
constexpr bool kHasBoxes = S::kWidth == 2;

// A box along one axis.
struct Side {
  Ints start;
  Floats fraction = {};
  Floats fade = splat(1.0f);
  Floats slope[2] = {splat(-1.0f), splat(1.0f)};  // of each pixel's weight, fade included
  Floats rate;
  Mask is_whole = splat(-1);  // not across the seam of a panorama
};

JAX_CANN_INLINE Side side_of(const Axis& axis, Floats coordinate) {
  Side side;
  if (axis.padding == Padding::kWrap) {
    const AxisTaps<2> taps = locate_wrapped<2>(axis, coordinate);
    side.start = taps.index[0];
    side.fraction = taps.weight[1];
    side.rate = taps.rate;
    side.is_whole = taps.index[1] >= side.start;
    return side;
  }
  const bool fades = axis.padding == Padding::kZeros;
  const Position position = fades ? Position{to_pixel(axis, coordinate), splat(axis.scale)}
                                  : position_of<2>(axis, coordinate);
  const Floats pixel = position.pixel;
  const Floats inside = fades ? clamp(pixel, Floats{}, splat(axis.last)) : pixel;
  side.start = to_ints(min(inside, splat(axis.last_pair)));
  side.fraction = inside - to_floats(side.start);
  side.rate = position.rate;
  if (fades) {
    const Floats one = splat(1.0f), slide = floor(pixel) - to_floats(side.start);
    side.fade = max(1 - abs(pixel - inside), Floats{});
    side.slope[0] = keep_where(slide == -1, one) - keep_where(slide == 0, one);
    // Along an axis of one pixel, a box reads that pixel twice.
    const Floats second = splat(axis.size > 1 ? 1.0f : 0.0f);
    side.slope[1] = keep_where(slide == 0, second) - keep_where(slide == 1, second);
  }
  return side;
}

// A group's box, for values and the gradient in x.
template <class S>
struct Box {
  Ints corner;
  Floats fade;
  Floats fraction[S::kAxes];
  uint32_t first;  // the group's first point in the tile

  JAX_CANN_INLINE void keep(const Side (&sides)[S::kAxes]) {
    Floats product = sides[0].fade;
    JAX_CANN_UNROLL
    for (int axis = 0; axis < S::kAxes; ++axis) {
      if (axis > 0) product *= sides[axis].fade;
      fraction[axis] = sides[axis].fraction;
    }
    fade = product;
  }

  JAX_CANN_INLINE void weigh(Floats (&weights)[S::kAxes][S::kWidth]) const {
    JAX_CANN_UNROLL
    for (int axis = 0; axis < S::kAxes; ++axis) {
      weights[axis][1] = axis == 0 ? fade * fraction[0] : fraction[axis];
      weights[axis][0] = (axis == 0 ? fade : splat(1.0f)) - weights[axis][1];
    }
  }
};

// Whether no point of the group has a tap in the image.
template <class S>
JAX_CANN_INLINE bool is_outside(const Box<S>& box, const Axes<S>& axes, const float* coordinates) {
  if (__builtin_expect(!all(box.fade == 0), true)) return false;
  Floats point[S::kAxes];
  load_unzipped(coordinates, point);
  // One pixel before the image, a tap of weight 0 still passes on a NaN.
  Mask is_clear = splat(-1);
  JAX_CANN_UNROLL
  for (int i = 0; i < S::kAxes; ++i) is_clear &= to_pixel(axes[i], point[i]) != -1;
  return all(is_clear);
}

// A group's box, for the gradient in the grid.
template <class S>
struct SlopedBox {
  Ints corner;
  Floats weight[S::kAxes][2];
  Floats slope[S::kAxes][2];
  Floats rate[S::kAxes];
  uint32_t first;

  JAX_CANN_INLINE void keep(const Side (&sides)[S::kAxes]) {
    JAX_CANN_UNROLL
    for (int axis = 0; axis < S::kAxes; ++axis) {
      weight[axis][1] = sides[axis].fade * sides[axis].fraction;
      weight[axis][0] = sides[axis].fade - weight[axis][1];
      slope[axis][0] = sides[axis].slope[0];
      slope[axis][1] = sides[axis].slope[1];
      rate[axis] = sides[axis].rate;
    }
  }
};

// Returns false, and keeps nothing, if some point's box lies across the seam of a panorama.
template <class S, class Item>
JAX_CANN_INLINE bool find_box(const Axes<S>& axes, const Floats (&point)[S::kAxes], Item& box) {
  Side sides[S::kAxes];
  Ints corner = {};
  Mask is_whole = splat(-1);
  JAX_CANN_UNROLL
  for (int i = 0; i < S::kAxes; ++i) {
    sides[i] = side_of(axes[i], point[i]);
    corner += i == 0 ? sides[i].start : sides[i].start * axes[i].stride;
    is_whole &= sides[i].is_whole;
  }
  if (axes[0].padding == Padding::kWrap && !all(is_whole)) return false;
  box.corner = corner;
  box.keep(sides);
  return true;
}

template <class S, class Item = Box<S>>
class Boxes : public List<Item, kHasBoxes<S> ? S::kTileGroups : 1> {
 public:
  // Returns those of `groups` that it took.
  JAX_CANN_INLINE GroupSet take(const Axes<S>& axes, const TileGrid<S>& grid, GroupSet groups) {
    if constexpr (kHasBoxes<S>) {
      if (groups.empty() || !can_take(axes)) return {};
      return with_padding(axes[0].padding, [&](auto padding) JAX_CANN_INLINE_LAMBDA {
        return find<decltype(padding)::value>(axes, grid, groups);
      });
    }
    return {};
  }

 private:
  static JAX_CANN_INLINE bool can_take(const Axes<S>& axes) {
    JAX_CANN_UNROLL
    for (const Axis& axis : axes) {
      if (axis.size > kLargestBoxedSize) return false;
    }
    return true;
  }

  template <Padding kPadding>
  __attribute__((noinline)) GroupSet find(const Axes<S>& given, const TileGrid<S>& grid,
                                          GroupSet groups) {
    const Axes<S> axes = padded<kPadding>(given);
    Item* box = this->begin();
    grid.for_each(groups, [&](int64_t group, int64_t first, auto& point) JAX_CANN_INLINE_LAMBDA {
      if (!find_box<S>(axes, point, *box)) return groups.remove(group);
      box++->first = static_cast<uint32_t>(first);
    });
    this->end_at(box);
    if (grid.is_stack()) {
      const Stack stack = grid.stack();
      for (Item* item = this->begin(); item != box; ++item)
        item->corner += stack.starts(item->first);
    }
    return groups;
  }
};

}  // namespace jax_cann::JAX_CANN_ISA::grid_sample
