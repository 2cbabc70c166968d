// Nearest taps and 2-D boxes from a float32 image of few channels, through ring.h. Values have the
// same bits as a tile at a time, so it does not matter which tiles go this way.
#pragma once

#include "ops/grid_sample/kernels/forward/nearest_planes.h"
#include "ops/grid_sample/kernels/forward/nearest_rows.h"
#include "ops/grid_sample/kernels/forward/planes.h"
#include "ops/grid_sample/kernels/forward/quads.h"
#include "ops/grid_sample/kernels/forward/ring.h"

namespace jax_cann::JAX_CANN_ISA::grid_sample {

// Trilinear and bicubic points spend too little of their time on planning.
template <class S>
constexpr bool kHasPipeline = S::kWidth == 1 || std::is_same_v<S, Bilinear>;

// Each of these loops returns false if some value must be made again.
template <Padding kPadding, class S>
__attribute__((noinline)) bool pipe_planes(const Locator<S>& locator,
                                           const Pass<S, float, true>& given, int64_t points) {
  const Pass<S, float, true> pass = given;
  const Axes<S> axes = padded<kPadding>(locator.axes());
  const int64_t ahead = locator.ahead();
  Floats total = {};
  if constexpr (S::kWidth == 1) {
    pipeline<S, NearestTap>(
        pass.coordinates, points,
        [&](auto& point, NearestTap& group)
            JAX_CANN_INLINE_LAMBDA { find_nearest<S>(axes, point, group); },
        [&](int64_t first, const NearestTap& group)
            JAX_CANN_INLINE_LAMBDA { sample_nearest(group, pass, first, ahead); });
  } else {
    pipeline<S, Box<S>>(
        pass.coordinates, points,
        [&](auto& point, Box<S>& box) JAX_CANN_INLINE_LAMBDA { find_box<S>(axes, point, box); },
        [&](int64_t first, const Box<S>& box)
            JAX_CANN_INLINE_LAMBDA { sample_box(locator, box, pass, first, total); });
  }
  return !has_nan(total);
}

template <Padding kPadding, class S>
__attribute__((noinline)) bool pipe_quads(const Job<S>& job, const float* coordinates, const View y,
                                          int64_t points) {
  struct Slot {
    std::conditional_t<S::kWidth == 1, NearestTap, Box<S>> plan;
    RowOffsets offsets;
  };
  const Axes<S> axes = padded<kPadding>(job.locator.axes());
  const RowTaps<S, float> taps(job.locator, static_cast<float*>(job.x.data.data), job.x);
  bool can_read = true;
  Floats total = {};
  pipeline<S, Slot>(
      coordinates, points,
      [&](auto& point, Slot& slot) JAX_CANN_INLINE_LAMBDA {
        Ints corner;
        if constexpr (S::kWidth == 1) {
          find_nearest<S>(axes, point, slot.plan);
          corner = readable_pixels(slot.plan);
        } else {
          find_box<S>(axes, point, slot.plan);
          corner = slot.plan.corner;
        }
        can_read &= taps.can_read(corner);
        taps.find_offsets(corner, slot.offsets);
      },
      [&](int64_t first, const Slot& slot) JAX_CANN_INLINE_LAMBDA {
        if (__builtin_expect(!can_read, false)) return;
        taps.prefetch_ahead(slot.offsets);
        float* const out = y.data + first * y.stride;
        if constexpr (S::kWidth == 1) {
          copy_quads(taps, slot.offsets, slot.plan.is_inside, out, y.stride);
        } else if (is_outside(slot.plan, job.locator.axes(), coordinates + first * S::kAxes)) {
          put_quads({}, out, y.stride);
        } else {
          total += blend_quads(taps, slot.offsets, Blend<S>(slot.plan), out, y.stride);
        }
      });
  return can_read && !has_nan(keep_where(channels_in_quads(job.params.channels), total));
}

// Samples more than a ring of points. If y streams, they are whole cache lines of it. Returns false
// if they must be sampled again.
template <class S>
bool pipe(const Job<S>& job, Range points) {
  const GridSample& params = job.params;
  const auto* const coordinates =
      static_cast<float*>(grid_from<S>(params, job.entry, points.begin).data);
  float* const y = static_cast<float*>(job.y.at(0, points.begin).data);
  params.plan.note(Path::kPipeline);
  return with_padding(params.padding, [&](auto padding) JAX_CANN_INLINE_LAMBDA {
    constexpr Padding kPadding = decltype(padding)::value;
    if constexpr (S::kWidth == 1 || kPadding != Padding::kWrap) {
      if (!job.x.is_planar())
        return pipe_quads<kPadding>(job, coordinates, {y, job.y.point_stride, false},
                                    points.size());
      const View out = {y, job.y.channel_stride, false, job.y.streams};
      return pipe_planes<kPadding, S>(job.locator,
                                      {static_cast<float*>(job.x.data.data), job.x.channel_stride,
                                       params.channels, out, coordinates},
                                      points.size());
    }
    return false;
  });
}

}  // namespace jax_cann::JAX_CANN_ISA::grid_sample
