// Sampling a channels-last image of two to four channels, where a vector holds several points.
#pragma once

#include "ops/grid_sample/kernels/forward/put_rows.h"
#include "ops/grid_sample/kernels/forward/row_boxes.h"
#include "ops/grid_sample/kernels/row_windows.h"

namespace jax_cann::JAX_CANN_ISA::grid_sample {

JAX_CANN_INLINE Mask channels_in_quads(int64_t channels) {
  return (lane_numbers() & 3) < static_cast<int32_t>(channels);
}

// Writes a group's values, and returns their sum.
template <class S, class T>
JAX_CANN_INLINE Floats blend_quads(const RowTaps<S, T>& taps, const RowOffsets& offsets,
                                   const Blend<S>& blend, float* y, int64_t stride) {
  Floats sums[4];
  JAX_CANN_UNROLL
  for (int k = 0; k < 4; ++k) {
    const auto fetch = [&](int first_point, auto use)
                           JAX_CANN_INLINE_LAMBDA { taps.fetch_quads(offsets, first_point, use); };
    const auto spread = [&](Floats weights)
                            JAX_CANN_INLINE_LAMBDA { return spread_in_quads(weights, k); };
    sums[k] = blend.map(spread).of(fetch, k);
  }
  put_quads(sums, y, stride);
  return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

template <class S, class T>
__attribute__((noinline)) void sample_quads(const Job<S>& job, const RowBoxes<S>& plan,
                                            const T* rows, const View y) {
  const RowTaps<S, T> taps(job.locator, rows, job.x);
  const Range channels = {0, job.params.channels};
  const Mask is_channel = channels_in_quads(channels.size());
  const bool jumps = job.locator.has_far_rows();
  plan.template sample<4>(taps, channels, y, [&](const auto& step) JAX_CANN_INLINE_LAMBDA {
    const RowOffsets& offsets = step.offsets;
    if (__builtin_expect(jumps, false)) {
      taps.prefetch_boxes(step.later);
    } else {
      taps.prefetch_ahead(offsets);
    }
    const Floats total = blend_quads(taps, offsets, step.blend, step.y, y.stride);
    return !has_nan(keep_where(is_channel, total));
  });
}

template <int kChannels, class S, class T>
__attribute__((noinline)) void sample_row_windows(const Locator<S>& locator,
                                                  const Windows<S>& windows, const T* rows,
                                                  float* y) {
  const WindowRows lines = rows_of_row_windows<kChannels>(locator);
  for (const Window& window : windows) {
    float* const values = y + window.first * kChannels;
    for_each_part<kChannels>(window, [&](const Window& part, int first) JAX_CANN_INLINE_LAMBDA {
      Slopes<S> plan;
      weigh_window(locator.axes(), part, plan);
      const WindowFetcher<S, kChannels> fetch(part, lines);
      prefetch(values, first + kStreamAhead);
      store(values + first, Blend<S>(plan.weight).of(fetch, rows));
    });
  }
}

template <class S>
void tile_from_quads(const Job<S>& job, Range points, bool may_spill) {
  const TileGrid<S> grid(job.params, job.entry, points, Tail::kRepeats);
  const Locator<S>& locator = job.locator;
  GroupSet rest = grid.groups();
  Windows<S> windows;
  if (job.takes(Path::kWindows))
    rest = rest - windows.take(locator.axes(), grid, job.params.channels);
  if (!windows.empty()) job.params.plan.note(Path::kWindows);
  const RowBoxes<S> plan(job, grid, rest);
  fill_rows(job, points, may_spill, [&](const auto* rows, Range channels, const View out) {
    // These go first, because they spill.
    sample_quads(job, plan, rows, out);
    if constexpr (kHasRowWindows<S>) {
      if (channels.size() == 2) sample_row_windows<2>(locator, windows, rows, out.data);
      if (channels.size() == 3) sample_row_windows<3>(locator, windows, rows, out.data);
    }
  });
}

}  // namespace jax_cann::JAX_CANN_ISA::grid_sample
