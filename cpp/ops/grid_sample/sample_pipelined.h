// Picks and 2-D boxes from a float32 image of few channels, by pipeline.h. Values have the
// same bits as a tile at a time, so it does not matter which tiles go this way.
#pragma once

#include "ops/grid_sample/pipeline.h"
#include "ops/grid_sample/sample_narrow_rows.h"
#include "ops/grid_sample/sample_picked_rows.h"
#include "ops/grid_sample/sample_picks.h"
#include "ops/grid_sample/sample_planes.h"

namespace jax_cann::JAX_CANN_ISA {

// Trilinear and bicubic points spend too little of their time on planning.
template <class S>
constexpr bool kHasPipeline = S::kWidth == 1 || std::is_same_v<S, Bilinear>;

// A box may be torn at the seam of a panorama.
template <class S>
constexpr bool has_whole_boxes(Padding padding) {
  return S::kWidth == 1 || padding != Padding::kWrap;
}

// Down a column of an upright grid a lane stays on one line of x, so the few lanes that ask for
// later taps would leave out the other lines. Here all take turns.
template <class P>
JAX_CANN_INLINE void ask_in_turn(const P& pass, const Ints& corner, uint64_t group, int64_t ahead) {
  constexpr int kTurns = ColumnCourse::kMostLines;
  const uint64_t turn = group * kLanes / ColumnCourse::kColumnWidth % least(kTurns, kLanes);
  const auto* const pixels = reinterpret_cast<const uint32_t*>(&corner) + turn;
  for (int64_t c = 0; c < (P::kIsOnePlane ? 1 : pass.channels); ++c, ahead += pass.plane_stride) {
    JAX_CANN_UNROLL
    for (int lane = 0; lane < kLanes; lane += kTurns)
      prefetch<Cache::kSecond>(pass.planes, ahead + pixels[lane]);
  }
}

// Each of these loops returns false if some value must be made again.
template <Padding kPadding, class S, class P, class Course>
__attribute__((noinline)) bool pipe_planes(const Planner<S>& planner, const P& given,
                                           const Course& course) {
  P pass = given;
  const Axes<S> axes = padded<kPadding>(planner.axes());
  const int64_t ahead = planner.ahead();
  Floats total = {};
  if constexpr (S::kWidth == 1) {
    pipeline<S, Pick>(
        pass.coordinates, course,
        [&](auto& point, Pick& group) JAX_CANN_INLINE_LAMBDA { find_pick<S>(axes, point, group); },
        [&](Step step, const Pick& group) JAX_CANN_INLINE_LAMBDA {
          pass.y_ahead = step.to_later;
          if constexpr (P::kIsInColumns) ask_in_turn(pass, group.pixel, step.group, ahead);
          sample_pick<false>(group, pass, step.first, ahead);
        });
  } else {
    pipeline<S, Box<S>>(
        pass.coordinates, course,
        [&](auto& point, Box<S>& box) JAX_CANN_INLINE_LAMBDA { find_box<S>(axes, point, box); },
        [&](Step step, const Box<S>& box) JAX_CANN_INLINE_LAMBDA {
          pass.y_ahead = step.to_later;
          if constexpr (P::kIsInColumns) ask_in_turn(pass, box.corner, step.group, ahead);
          sample_box(planner, box, pass, step.first, total);
        });
  }
  return !has_nan(total);
}

template <Padding kPadding, class S>
__attribute__((noinline)) bool pipe_narrow_rows(const Job<S>& job, const float* coordinates,
                                                const View y, StraightCourse course) {
  struct Slot {
    std::conditional_t<S::kWidth == 1, Pick, Box<S>> plan;
    RowOffsets offsets;
  };
  const Axes<S> axes = padded<kPadding>(job.planner.axes());
  const RowTaps<S, float> taps(job.planner, static_cast<float*>(job.x.data.data), job.x);
  bool can_read = true;
  Floats total = {};
  pipeline<S, Slot>(
      coordinates, course,
      [&](auto& point, Slot& slot) JAX_CANN_INLINE_LAMBDA {
        Ints corner;
        if constexpr (S::kWidth == 1) {
          find_pick<S>(axes, point, slot.plan);
          corner = readable_pixels(slot.plan);
        } else {
          find_box<S>(axes, point, slot.plan);
          corner = slot.plan.corner;
        }
        can_read &= taps.can_read(corner);
        taps.find_offsets(corner, slot.offsets);
      },
      [&](Step step, const Slot& slot) JAX_CANN_INLINE_LAMBDA {
        const int64_t first = step.first;
        if (__builtin_expect(!can_read, false)) return;
        taps.prefetch_ahead(slot.offsets);
        float* const out = y.data + first * y.stride;
        if constexpr (S::kWidth == 1) {
          copy_quads(taps, slot.offsets, slot.plan.is_inside, out, y.stride);
        } else if (is_outside(slot.plan, job.planner.axes(), coordinates + first * S::kAxes)) {
          put_quads({}, out, y.stride);
        } else {
          total += blend_quads(taps, slot.offsets, Blend<S>(slot.plan), out, y.stride);
        }
      });
  return can_read && !has_nan(keep_where(channels_in_quads(job.params.channels), total));
}

// The course counts from the point `first`. If y streams, its groups are whole lines of y.
template <class S, class Course>
bool pipe(const Job<S>& job, int64_t first, const Course& course) {
  constexpr bool kIsStraight = std::is_same_v<Course, StraightCourse>;
  const GridSample& params = job.params;
  const auto* const coordinates = static_cast<float*>(grid_from<S>(params, job.entry, first).data);
  float* const y = static_cast<float*>(job.y.at(0, first).data);
  return with_padding(params.padding, [&](auto padding) JAX_CANN_INLINE_LAMBDA {
    constexpr Padding kPadding = decltype(padding)::value;
    const auto from_planes = [&](auto is_one_plane) JAX_CANN_INLINE_LAMBDA {
      constexpr Order kOrder = kIsStraight ? Order::kPiped : Order::kPipedInColumns;
      const Pass<S, float, decltype(is_one_plane)::value, kOrder> pass = {
          static_cast<float*>(job.x.data.data),
          job.x.channel_stride,
          params.channels,
          {y, job.y.channel_stride, false, job.y.streams},
          0,
          coordinates};
      return pipe_planes<kPadding>(job.planner, pass, course);
    };
    if constexpr (has_whole_boxes<S>(kPadding)) {
      // Rows spill into the next points, and so must be written in order.
      if constexpr (kIsStraight) {
        if (!job.x.is_planar())
          return pipe_narrow_rows<kPadding>(job, coordinates, {y, job.y.point_stride, false},
                                            course);
      }
      return params.channels == 1 ? from_planes(std::true_type{}) : from_planes(std::false_type{});
    }
    return false;
  });
}

// Whether every array can be used in place, and every group can have the one kind of plan.
template <class S>
bool can_pipe(const Job<S>& job) {
  const GridSample& params = job.params;
  if (!has_whole_boxes<S>(params.padding)) return false;
  const bool is_in_place = job.x.data.dtype == DType::kFloat32 &&
                           job.y.data.dtype == DType::kFloat32 &&
                           params.grid.dtype == DType::kFloat32 && !params.swaps_axes;
  if (!is_in_place || params.channels > (job.x.is_planar() ? kPlanesInOnlyPass<S> : 4) ||
      job.x.is_planar() != job.y.is_planar())
    return false;
  // A tile asks for such points' taps.
  if (job.x.is_planar() ? job.planner.is_cold() : job.planner.has_far_rows()) return false;
  return S::kWidth == 1 ||
         (job.planner.has_room_for_box() && Boxes<S>::can_take(job.planner.axes()));
}

template <class S>
bool may_have_patches(const Job<S>& job) {
  return kHasPatches<S> && job.x.is_planar() && job.params.channels > 1;
}

// Samples the first tiles of `run`, and returns the rest: from the first that may have windows, or
// from where a value must be made again.
template <class S>
Range sample_pipelined(const Job<S>& job, Range run) {
  // The most that a NaN wastes.
  constexpr int64_t kStretch = 8 * S::kTilePoints;
  const bool is_stack = run.end > job.params.points;
  const bool has_planes = job.x.is_planar();
  if (is_stack || may_have_patches(job) || !can_pipe(job)) return run;
  if (job.y.streams && (S::kWidth == 1 || !streams_whole_lines(job.y, run))) return run;
  const auto coordinates = [&](int64_t point) {
    return static_cast<const float*>(grid_from<S>(job.params, job.entry, point).data);
  };
  const auto suits = [&](Range tile) {
    // Rows spill into the next points.
    if (!has_planes && tile.end + kLanes > run.end) return false;
    return !(has_planes || suits_narrow_windows(job)) ||
           !Windows<S>::may_be_flow(job.planner.axes(), coordinates(tile.begin), tile.size());
  };
  for (;;) {
    Range stretch = {run.begin, run.begin};
    while (stretch.end < run.end && stretch.size() < kStretch &&
           suits(run.from(stretch.end, S::kTilePoints)))
      stretch.end = least(stretch.end + S::kTilePoints, run.end);
    if (stretch.size() <= kPipelinePoints || !pipe(job, run.begin, StraightCourse{stretch.size()}))
      return run;
    run.begin = stretch.end;
  }
}

}  // namespace jax_cann::JAX_CANN_ISA
