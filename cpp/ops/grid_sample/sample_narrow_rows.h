// Sampling a channels-last image of two to four channels, where a vector holds several points.
#pragma once

#include "ops/grid_sample/picks.h"
#include "ops/grid_sample/row_plan.h"
#include "ops/grid_sample/row_taps.h"
#include "ops/grid_sample/windows.h"

namespace jax_cann::JAX_CANN_ISA {

// Quad q of values[k] is point 4 * q + k. Each point stores a whole quad. What that spills into the
// next is overwritten when its turn comes.
JAX_CANN_INLINE void put_quads(const Floats (&values)[4], float* y, int64_t stride) {
  prefetch_run(y, kStreamAhead, 4 * kLanes);
  JAX_CANN_UNROLL
  for (int lane = 0; lane < kLanes; ++lane, y += stride) {
    const Floats& quads = values[lane % 4];
    const int first = lane / 4 * 4;
    write_as(y,
             Vector<float, 4>{quads[first], quads[first + 1], quads[first + 2], quads[first + 3]});
  }
}

template <class S, class T>
__attribute__((noinline)) void sample_quads(const Job<S>& job, const RowPlan<S>& plan,
                                            const T* rows, const View y) {
  const RowTaps<S, T> taps(job.planner, rows, job.x);
  const Range channels = {0, job.params.channels};
  const Mask is_channel = (lane_numbers() & 3) < static_cast<int32_t>(channels.size());
  const bool jumps = job.planner.jumps_far();
  plan.template sample<4>(channels, y, [&](const auto& step) JAX_CANN_INLINE_LAMBDA {
    if (!taps.can_read(step.corner)) return false;
    const RowOffsets offsets = taps.offsets_of(step.corner);
    if (__builtin_expect(jumps, false)) {
      taps.prefetch_boxes(step.later_corner);
    } else {
      taps.prefetch_ahead(offsets);
    }
    Floats sums[4];
    JAX_CANN_UNROLL
    for (int k = 0; k < 4; ++k) {
      const auto fetch = [&](int first_point, auto use) JAX_CANN_INLINE_LAMBDA {
        JAX_CANN_UNROLL
        for (int tap = 0; tap < S::kTaps; ++tap) use(tap, taps.quads(tap, offsets, first_point));
      };
      const auto spread = [&](Floats weights)
                              JAX_CANN_INLINE_LAMBDA { return spread_in_quads(weights, k); };
      sums[k] = step.blend.map(spread).of(fetch, k);
    }
    put_quads(sums, step.y, y.stride);
    const Floats total = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    return !has_nan(keep_where(is_channel, total));
  });
}

template <class S, class T>
__attribute__((noinline)) void pick_quads(const Job<S>& job, const TileGrid<S>& grid, const T* rows,
                                          const View y) {
  const Picks<S> picks(job.planner.axes(), grid);
  const RowTaps<S, T> taps(job.planner, rows, job.x);
  const int64_t count = ceil_div(grid.count(), kLanes);
  float* out = y.data;
  for (int64_t g = 0; g < count; ++g, out += kLanes * y.stride) {
    const auto& group = picks.groups()[g];
    // A point outside may have the last pixel, where no vector can be read.
    const Ints pixel = group.pixel & group.is_inside;
    if (__builtin_expect(!taps.can_read(pixel), false)) {
      sample_tap_by_tap(job, grid, g, {0, job.params.channels}, View(y));
      continue;
    }
    const RowOffsets offsets = taps.offsets_of(pixel);
    taps.prefetch_ahead(offsets);
    Floats values[4];
    JAX_CANN_UNROLL
    for (int k = 0; k < 4; ++k) {
      const Floats is_inside = spread_in_quads(bits_as<Floats>(group.is_inside), k);
      values[k] = keep_where(bits_as<Mask>(is_inside), taps.quads(0, offsets, k));
    }
    put_quads(values, out, y.stride);
  }
}

template <int kChannels, int kPart>
constexpr int point_of_lane(int lane) {
  return (kPart * kLanes + lane) / kChannels;
}

// A group's rows are kChannels vectors. Each is like a window in a plane whose pixels lie kChannels
// apart, once every lane has the lean of its own point.
template <int kChannels, int kPart = 0, class S, class T>
JAX_CANN_INLINE void sample_window_parts(const Axes<S>& axes, const Window& window,
                                         WindowRows lines, const T* rows, float* y) {
  Window part;
  JAX_CANN_UNROLL
  for (int axis = 0; axis < 2; ++axis) {
    part.leans[axis] =
        shuffle<point_of_lane<kChannels, kPart>>(window.leans[axis], window.leans[axis]);
  }
  JAX_CANN_UNROLL
  for (int run = 0; run < kRunsPerVector; ++run) {
    const int piece = kPart * kRunsPerVector + run;
    part.runs[run] = window.runs[piece / kChannels] * kChannels + piece % kChannels * kRunLanes;
  }
  Slopes<S> plan;
  weigh_window(axes, part, plan);
  const WindowFetcher<S, kChannels> fetch(part, lines);
  prefetch(y, kPart * kLanes + kStreamAhead);
  store(y + kPart * kLanes, Blend<S>(plan.weight).of(fetch, rows));
  if constexpr (kPart + 1 < kChannels)
    sample_window_parts<kChannels, kPart + 1, S>(axes, window, lines, rows, y);
}

template <int kChannels, class S, class T>
__attribute__((noinline)) void sample_narrow_windows(const Planner<S>& planner,
                                                     const Windows<S>& windows, const T* rows,
                                                     float* y) {
  const WindowRows pixels = rows_of_windows(planner);
  const WindowRows lines = {pixels.stride * kChannels, pixels.ahead * kChannels};
  for (const Window& window : windows) {
    sample_window_parts<kChannels, 0, S>(planner.axes(), window, lines, rows,
                                         y + window.first * kChannels);
  }
}

template <class S>
JAX_CANN_INLINE void blend_narrow_rows(const Job<S>& job, const TileGrid<S>& grid, const View out) {
  constexpr bool kUsesWindows = kHasWindows<S> && S::kWidth == 2;
  const Planner<S>& planner = job.planner;
  const int64_t channels = job.params.channels;
  GroupSet planned = grid.groups();
  Windows<S> windows;
  // Four channels fill their quads already. Windows need rows with no gaps, and 32-bit offsets.
  if (kUsesWindows && channels < 4 && out.stride == channels && job.x.point_stride == channels &&
      job.params.pixels <= INT32_MAX / 4) {
    planned = planned - windows.take(planner.axes(), grid, channels);
  }
  const RowPlan<S> plan(job, grid, planned);

  with_type(job.x.data, [&](const auto* rows) {
    // These go first, because they spill.
    sample_quads(job, plan, rows, out);
    if constexpr (kUsesWindows) {
      if (channels == 2) sample_narrow_windows<2>(planner, windows, rows, out.data);
      if (channels == 3) sample_narrow_windows<3>(planner, windows, rows, out.data);
    }
  });
}

template <class S>
void tile_from_narrow_rows(const Job<S>& job, Range points, bool may_spill) {
  const Region tile = {{0, job.params.channels}, points};
  alignas(Floats) float stage[4 * S::kTilePoints + kTileSlack];
  const View out = may_spill ? rows_of(job.y, tile, stage, true) : staged_rows(job.y, tile, stage);

  const TileGrid<S> grid(job.params, job.entry, points, Tail::kRepeats);
  if constexpr (S::kWidth == 1) {
    with_type(job.x.data, [&](const auto* rows) { pick_quads(job, grid, rows, out); });
  } else {
    blend_narrow_rows(job, grid, out);
  }
  if (out.is_staged) write_rows(job.y, tile, stage, out.stride);
}

}  // namespace jax_cann::JAX_CANN_ISA
