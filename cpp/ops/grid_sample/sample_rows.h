// Sampling a channels-last image: each lane is a channel. Every store is of a whole vector or
// quad, and what it spills into later points is overwritten when their turn comes.
#pragma once

#include "ops/grid_sample/quads.h"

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
__attribute__((noinline)) void sample_narrow_rows(const Planner<S>& planner,
                                                  const Weights<S>* groups, int64_t points,
                                                  const T* rows, const Source& x, const View y) {
  const QuadFetcher<S, T> quads(planner, rows, x);
  for (int64_t first = 0; first < points; first += kLanes, ++groups) {
    const View out = y.at(first * y.stride);
    if (!quads.can_fetch(*groups)) {
      sample_rows<1>(groups, kLanes, rows, x, x.point_stride, out);
    } else if (groups->is_interior()) {
      sample_quads<true>(quads, *groups, out);
    } else {
      sample_quads<false>(quads, *groups, out);
    }
  }
}

template <class S>
void tile_from_rows(const Job<S>& job, Range points) {
  const Planner<S>& planner = job.planner;
  const Source& x = job.x;
  const Image& y = job.y;
  const Region tile = {{0, job.params.channels}, points};
  Weights<S> groups[S::kTileGroups];
  planner.plan(job.entry, points, groups);
  alignas(Floats) float stage[kChannelsPerStage * S::kTilePoints + kTileSlack];
  if (has_narrow_rows(x)) {
    const View out = staged_rows(y, tile, stage);
    with_type(x.data, [&](const auto* rows) {
      sample_narrow_rows(planner, groups, tile.points.size(), rows, x, out);
    });
    return write_rows(y, tile, stage, out.stride);
  }
  for (int64_t c = 0; c < tile.channels.end; c += kChannelsPerStage) {
    const Region part = {tile.channels.from(c, kChannelsPerStage), tile.points};
    const View out = rows_of(y, part, stage);
    with_type(x.at(c, 0), [&](const auto* rows) {
      sample_wide_rows(groups, tile.points.size(), rows, x, part.channels.size(), out);
    });
    if (out.is_staged) write_rows(y, part, stage, out.stride);
  }
}

}  // namespace jax_cann::JAX_CANN_ISA
