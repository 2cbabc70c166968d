// Sampling a channels-last image of two to four channels, where a vector holds several points.
#pragma once

#include "ops/grid_sample/blend.h"
#include "ops/grid_sample/quads.h"
#include "ops/grid_sample/sample_rows.h"
#include "ops/grid_sample/windows.h"

namespace jax_cann::JAX_CANN_ISA {

// Each point stores a whole quad. What that spills into the next is overwritten when its turn
// comes.
template <bool kIsInterior, class S, class T>
JAX_CANN_INLINE void sample_quads(const QuadFetcher<S, T>& quads, const Weights<S>& group,
                                  const View y) {
  Floats sums[4] = {};
  quads.fetch(group, [&](int tap, Floats* values) JAX_CANN_INLINE_LAMBDA {
    Floats weights[4], inside[4];
    spread_in_quads(group.weight[tap], weights);
    spread_in_quads(bits_as<Floats>(group.pixel[tap] >= 0), inside);
    JAX_CANN_UNROLL
    for (int k = 0; k < 4; ++k) {
      if constexpr (!kIsInterior) values[k] = keep_where(bits_as<Mask>(inside[k]), values[k]);
      sums[k] = S::kTaps == 1 ? values[k] : mul_add(values[k], weights[k], sums[k]);
    }
  });
  JAX_CANN_UNROLL
  for (int lane = 0; lane < kLanes; ++lane) {
    const Floats& sum = sums[lane % 4];
    const int first = lane / 4 * 4;
    write_as(y.data + lane * y.stride,
             Vector<float, 4>{sum[first], sum[first + 1], sum[first + 2], sum[first + 3]});
  }
}

template <class S, class T>
__attribute__((noinline)) void sample_narrow_rows(const Planner<S>& planner, GroupSet chosen,
                                                  const Weights<S>* groups, const T* rows,
                                                  const Source& x, const View y) {
  const QuadFetcher<S, T> quads(planner, rows, x);
  for (const int64_t g : chosen) {
    const View out = y.at(g * kLanes * y.stride);
    if (!quads.can_fetch(groups[g])) {
      sample_rows<1>(groups + g, kLanes, rows, x, x.point_stride, out);
    } else if (groups[g].is_interior()) {
      sample_quads<true>(quads, groups[g], out);
    } else {
      sample_quads<false>(quads, groups[g], out);
    }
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
  const WindowFetcher<S, true, kChannels> fetch(part, lines);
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
void tile_from_narrow_rows(const Job<S>& job, Range points) {
  constexpr bool kUsesWindows = kHasWindows<S> && S::kWidth == 2;
  const Planner<S>& planner = job.planner;
  const int64_t channels = job.params.channels;
  const Region tile = {{0, channels}, points};
  alignas(Floats) float stage[4 * S::kTilePoints + kTileSlack];
  const View out = staged_rows(job.y, tile, stage);

  const TileGrid<S> grid(job.params, job.entry, points, Tail::kRepeats);
  GroupSet planned = grid.groups();
  Windows<S> windows;
  // Four channels fill their quads already. A window leaves no gaps in y, and has 32-bit offsets.
  if (kUsesWindows && channels < 4 && out.stride == channels &&
      job.params.pixels <= INT32_MAX / 4) {
    planned = planned - windows.take(planner.axes(), grid);
  }
  Weights<S> groups[S::kTileGroups];
  planner.plan(grid, planned, groups);

  with_type(job.x.data, [&](const auto* rows) {
    // These go first, because they spill.
    sample_narrow_rows(planner, planned, groups, rows, job.x, out);
    if constexpr (kUsesWindows) {
      if (channels == 2) sample_narrow_windows<2>(planner, windows, rows, stage);
      if (channels == 3) sample_narrow_windows<3>(planner, windows, rows, stage);
    }
  });
  write_rows(job.y, tile, stage, out.stride);
}

}  // namespace jax_cann::JAX_CANN_ISA
