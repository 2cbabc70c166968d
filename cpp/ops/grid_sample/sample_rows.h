// Sampling a channels-last image: each lane is a channel. Every store is of a whole vector,
// and what it spills into later points is overwritten when their turn comes.
#pragma once

#include "ops/grid_sample/fetch.h"
#include "ops/grid_sample/walk.h"

namespace jax_cann::JAX_CANN_ISA {

// Samples kVectors vectors of the `channels` that remain.
template <int kVectors, class S, class T>
__attribute__((noinline)) void sample_rows(const Weights<S>* groups, int64_t points, const T* rows,
                                           const Source& x, int64_t channels, const View y) {
  const int64_t stride = x.point_stride;
  float* out = y.data;
  const uint32_t safe_pixels = x.safe_pixels;
  for (int64_t first = 0; first < points; first += kLanes, ++groups) {
    const int64_t lanes = least(kLanes, points - first);
    for (int64_t lane = 0; lane < lanes; ++lane, out += y.stride) {
      Floats sums[kVectors] = {};
      if (!y.streams) prefetch_run(out, 2 * kLanes * y.stride, kVectors * kLanes);
      if (first + kLanes < points) prefetch_taps(groups[1], lane, rows, stride, kVectors * kLanes);
      JAX_CANN_UNROLL_SOME
      for (int tap = 0; tap < S::kTaps; ++tap) {
        const int32_t pixel = groups->pixel[tap][lane];
        const auto add = [&](int64_t readable) JAX_CANN_INLINE_LAMBDA {
          const T* row = rows + pixel * stride;
          const Floats weight = splat(groups->weight[tap][lane]);
          JAX_CANN_UNROLL
          for (int v = 0; v < kVectors; ++v) {
            const Floats values =
                load_first(row + v * kLanes, v < kVectors - 1 ? kLanes : readable);
            sums[v] = S::kTaps == 1 ? values : mul_add(values, weight, sums[v]);
          }
        };
        if (__builtin_expect(static_cast<uint32_t>(pixel) < safe_pixels, true)) {
          add(kLanes);
        } else if (pixel >= 0) {
          add(channels - (kVectors - 1) * kLanes);
        }
      }
      JAX_CANN_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        y.streams ? stream(out + v * kLanes, sums[v]) : store(out + v * kLanes, sums[v]);
      }
    }
  }
}

// Covers `channels` with passes of up to four vectors, or one of eight. The last, which may spill,
// goes first.
template <class S, class T>
void sample_wide_rows(const Weights<S>* groups, int64_t points, const T* rows, const Source& x,
                      int64_t channels, const View y) {
  constexpr decltype(&sample_rows<1, S, T>) kPasses[] = {
      sample_rows<1, S, T>, sample_rows<2, S, T>, sample_rows<3, S, T>, sample_rows<4, S, T>};
  constexpr int64_t kWidest = 4 * kLanes;
  if constexpr (kChannelsPerStage == 8 * kLanes && S::kTaps <= 8) {
    if (channels == kChannelsPerStage) return sample_rows<8>(groups, points, rows, x, channels, y);
  }
  for (int64_t c = (channels - 1) / kWidest * kWidest; c >= 0; c -= kWidest) {
    const int64_t vectors = ceil_div(least(channels - c, kWidest), kLanes);
    kPasses[vectors - 1](groups, points, rows + c, x, channels - c, y.at(c));
  }
}

template <class S>
void tile_from_wide_rows(const Job<S>& job, Range points) {
  Weights<S> groups[S::kTileGroups];
  job.planner.plan(job.entry, points, groups);
  alignas(Floats) float stage[kChannelsPerStage * S::kTilePoints + kTileSlack];
  for_each_piece({0, job.params.channels}, kChannelsPerStage, [&](Range channels) {
    const Region part = {channels, points};
    const View out = rows_of(job.y, part, stage);
    with_type(job.x.at(channels.begin, 0), [&](const auto* rows) {
      sample_wide_rows(groups, points.size(), rows, job.x, channels.size(), out);
    });
    if (out.is_staged) write_rows(job.y, part, stage, out.stride);
  });
}

}  // namespace jax_cann::JAX_CANN_ISA
