// A grid that is aligned with the image, as in a resize, a crop or RAFT's lookups. Each coordinate
// changes along one of the grid's axes only, so W by H points need W + H sides of boxes, and a
// vector of points shares its two lines of the image.
#pragma once

#include "ops/grid_sample/geometry/boxes.h"

namespace jax_cann::JAX_CANN_ISA::grid_sample {

// For `lines` of `width` points, whose coordinates fill a vector. A NaN makes no lattice.
template <class T>
JAX_CANN_INLINE bool is_lattice(const T* grid, int64_t lines, int64_t width) {
  const int64_t stride = 2 * width, last = stride - kLanes;
  // Negative for y, which stays the same along a line. x is as in the top line.
  const Floats stays = bits_as<Floats>(bits_as<Words>(lane_numbers()) << 31);
  const Floats top_end = load(grid + last);
  Mask strays = {};
  for (const T* line = grid; line != grid + lines * stride; line += stride) {
    const Floats first = splat_pair(line);
    for (int64_t i = 0; i < last; i += kLanes) {
      prefetch(line + i, 2 * kGridAhead<Bilinear>);
      strays |= load(line + i) != select_negative(stays, first, load(grid + i));
    }
    strays |= load(line + last) != select_negative(stays, first, top_end);
  }
  return sign_bits(strays) == 0;
}

// The plan of some lines of a grid, in the image's columns and rows. As in boxes.h, it is right
// only for finite pixels.
class Lattice {
 public:
  // A vector of points side by side.
  struct Columns {
    Ints picks;  // from `start` to each left tap
    Floats weight[2];
    uint32_t start;
    uint32_t first;  // the first point's place in its row
    bool is_dense;   // the picks are lanes, and a vector at `start` + 1 ends inside the line
  };
  struct Rows {
    int64_t count;
    uint32_t* pixel;  // where the line of each row's upper taps starts
    float* weight[2];
  };

  // For up to `side` lines and points in a line. The image is wider than a vector.
  static int64_t bytes_for(int64_t side) {
    return ceil_div(side, kLanes) * (sizeof(Columns) + 3 * sizeof(Floats));
  }
  void place(char* memory, int64_t side) {
    columns_ = reinterpret_cast<Columns*>(memory);
    float* const rest = reinterpret_cast<float*>(columns_ + ceil_div(side, kLanes));
    const int64_t room = round_up(side, kLanes);
    rows_ = {0, reinterpret_cast<uint32_t*>(rest), {rest + room, rest + 2 * room}};
  }

  template <class T>
  JAX_CANN_INLINE void plan(const Axes<Bilinear>& axes, const T* grid, int64_t lines,
                            int64_t width) {
    holds_ =
        is_lattice(grid, lines, width) && all(plan_columns(axes[0], Walk<T>{grid, 2, width}) &
                                              plan_rows(axes[1], Walk<T>{grid, 2 * width, lines}));
  }

  // The rest mean nothing unless it does.
  bool holds() const { return holds_; }
  const Columns* begin() const { return columns_; }
  const Columns* end() const { return end_; }
  const Rows& rows() const { return rows_; }
  // Near the first point's taps.
  int64_t origin() const { return rows_.pixel[0] + columns_->start; }

 private:
  // The points along one axis of the grid.
  template <class T>
  struct Walk {
    const T* points;
    int64_t stride;
    int64_t count;
  };

  // Calls `body(first, taps, first_weight, second_weight)`, and returns where no box is torn. The
  // last group overlaps the one before if there is one, or else repeats its last point.
  template <int kAxis, class T, class Body>
  static JAX_CANN_INLINE Mask for_each_side(const Axis& axis, Walk<T> walk, Body body) {
    Mask is_whole = splat(-1);
    for (int64_t next = 0; next < walk.count; next += kLanes) {
      const int64_t first = least(next, most(walk.count - kLanes, 0));
      const T* const start = walk.points + first * walk.stride + kAxis;
      Floats coordinates;
      const auto gather_up_to = [&](int64_t last) JAX_CANN_INLINE_LAMBDA {
        gather<1>([&](int lane)
                      JAX_CANN_INLINE_LAMBDA { return start + least(lane, last) * walk.stride; },
                  &coordinates);
      };
      walk.count >= kLanes ? gather_up_to(kLanes) : gather_up_to(walk.count - 1);
      const Side side = side_of(axis, coordinates);
      is_whole &= side.is_whole;
      const Floats second = side.fade * side.fraction;
      body(first, side.start, side.fade - second, second);
    }
    return is_whole;
  }

  template <class T>
  JAX_CANN_INLINE Mask plan_columns(const Axis& axis, Walk<T> walk) {
    Columns* group = columns_;
    end_ = group + ceil_div(walk.count, kLanes);
    const int32_t last_start = axis.size - 1 - kLanes;
    return for_each_side<0>(
        axis, walk,
        [&](int64_t first, Ints taps, Floats left, Floats right) JAX_CANN_INLINE_LAMBDA {
          const int32_t start = min(min(taps[0], taps[kLanes - 1]), last_start);
          const Ints picks = taps - start;
          *group++ = {picks,
                      {left, right},
                      static_cast<uint32_t>(start),
                      static_cast<uint32_t>(first),
                      all(is_below(picks, kLanes))};
        });
  }

  template <class T>
  JAX_CANN_INLINE Mask plan_rows(const Axis& axis, Walk<T> walk) {
    rows_.count = walk.count;
    const Rows rows = rows_;
    return for_each_side<1>(
        axis, walk, [&](int64_t first, Ints taps, Floats up, Floats down) JAX_CANN_INLINE_LAMBDA {
          write_as(rows.pixel + first, taps * axis.stride);
          store(rows.weight[0] + first, up);
          store(rows.weight[1] + first, down);
        });
  }

  bool holds_;
  Columns* columns_;
  Columns* end_;
  Rows rows_;
};

}  // namespace jax_cann::JAX_CANN_ISA::grid_sample
