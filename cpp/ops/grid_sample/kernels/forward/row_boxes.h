// The taps of a tile in a channels-last image. Groups are read as boxes, with no masks. One that is
// no box, or that gives a NaN at an edge, is planned again and read tap by tap.
#pragma once

#include "ops/grid_sample/kernels/blend.h"
#include "ops/grid_sample/kernels/row_taps.h"

namespace jax_cann::JAX_CANN_ISA::grid_sample {

// Uses no pixel that is not a tap, and writes no element past the `channels`.
template <class S>
__attribute__((noinline)) void sample_tap_by_tap(const Job<S>& job, const TileGrid<S>& grid,
                                                 int64_t group, Range channels, const View& tile) {
  const View y = tile.at(group * kLanes * tile.stride);
  Weights<S> plan;
  job.locator.plan_one(grid, group, plan);
  with_type<Types::kPixels>(job.x.at(channels.begin, 0), [&](const auto* rows) {
    for (int64_t lane = 0; lane < grid.size_of(group); ++lane) {
      for_each_piece({0, channels.size()}, kLanes, [&](Range piece) {
        Floats sum = {};
        for (int tap = 0; tap < S::kTaps; ++tap) {
          const int64_t pixel = plan.pixel[tap][lane];
          if (pixel < 0) continue;
          const Floats values = load_first(rows + pixel * job.x.point_stride + piece.begin,
                                           pixel < job.x.safe_pixels ? kLanes : piece.size());
          sum = mul_add(values, splat(plan.weight[tap][lane]), sum);
        }
        store_first(y.data + lane * y.stride + piece.begin, sum, piece.size());
      });
    }
  });
}

template <class S>
class RowBoxes {
 public:
  JAX_CANN_INLINE RowBoxes(const Job<S>& job, const TileGrid<S>& grid, GroupSet groups)
      : job_(job), grid_(grid), groups_(groups), listed_(groups) {
    if constexpr (kHasBoxes<S>) {
      listed_ = boxes_.take(job.locator.axes(), grid, groups);
    } else {
      // With no windows, `groups` are all of them.
      job.locator.plan(grid, groups, boxes_.begin());
      boxes_.end_at(boxes_.begin() + ceil_div(grid.count(), kLanes));
    }
  }

  // A group's box, and where its values go.
  struct Step {
    const RowOffsets& offsets;
    const RowOffsets& later;  // of a group that is kAhead further on
    Blend<S> blend;
    float* y;
    int64_t points;
  };

  // Fills these channels of y in the order of the points, so that a store may spill into later
  // ones. `sample_box(step)` tries each box first, and returns false if a value is NaN.
  template <int kAhead, class T, class SampleBox>
  JAX_CANN_INLINE void sample(const RowTaps<S, T>& taps, Range channels, const View y,
                              SampleBox sample_box) const {
    // Found in the loop below, these would hold up each group's first loads.
    RowOffsets offsets[S::kTileGroups + kAhead];
    RowOffsets* offset = offsets;
    for (const auto& box : boxes_) taps.find_offsets(box.corner, *offset++);
    for (int i = 0; i < kAhead; ++i) offset[i] = {};

    // A copy, which no store can change.
    const GroupSet listed = listed_;
    const auto* next = boxes_.begin();
    offset = offsets;
    for (const int64_t group : groups_) {
      if (__builtin_expect(listed.contains(group), true)) {
        const auto& box = *next++;
        const RowOffsets* const own = offset++;
        const View out = y.at(group * kLanes * y.stride);
        if constexpr (kHasBoxes<S>) {
          if (is_outside(box, job_.locator.axes(), grid_.coordinates() + box.first * S::kAxes)) {
            fill_with_zeros(out, grid_.size_of(group), channels.size());
            continue;
          }
        }
        if (__builtin_expect(is_box(box) && taps.can_read(box.corner), true)) {
          const Step step = {*own, own[kAhead], Blend<S>(box), out.data, grid_.size_of(group)};
          if (__builtin_expect(sample_box(step), true)) continue;
          if (job_.locator.at_edges(grid_, {uint64_t{1} << group}).empty()) continue;
        }
      }
      sample_tap_by_tap(job_, grid_, group, channels, View(y));
    }
  }

 private:
  static bool is_box(const Box<S>&) { return true; }
  // Rows, unlike planes, can be read as a box in an image narrower than one.
  bool is_box(const Factors<S>& group) const {
    return group.is_box() || job_.params.padding != Padding::kWrap;
  }

  static JAX_CANN_INLINE void fill_with_zeros(const View y, int64_t points, int64_t channels) {
    for (float* row = y.data; points > 0; --points, row += y.stride) {
      for (int64_t c = 0; c < channels; c += kLanes) y.put(row + c, Floats{});
    }
  }

  const Job<S>& job_;
  const TileGrid<S>& grid_;
  GroupSet groups_;
  GroupSet listed_;
  // The Locator folds bicubic edges into boxes.
  std::conditional_t<kHasBoxes<S>, Boxes<S>, List<Factors<S>, S::kTileGroups>> boxes_;
};

}  // namespace jax_cann::JAX_CANN_ISA::grid_sample
