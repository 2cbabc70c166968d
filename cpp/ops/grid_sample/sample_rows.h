// Sampling a channels-last image: each lane is a channel. Every store is of a whole vector,
// and what it spills into later points is overwritten when their turn comes.
#pragma once

#include "ops/grid_sample/row_plan.h"
#include "ops/grid_sample/row_taps.h"

namespace jax_cann::JAX_CANN_ISA {

// kVectors is how many vectors the channels fill, or 0 for any number.
template <int kVectors, class S, class T>
__attribute__((noinline)) void sample_rows(const Job<S>& job, const RowPlan<S>& plan, const T* rows,
                                           Range channels, const View y) {
  // About as far as memory is slow.
  constexpr int kGroupsAhead = kVectors == 0 || kVectors > 4 || S::kTaps > 8 ? 1
                               : kVectors > 1                                ? 2
                                                                             : 4;
  const RowTaps<S, T> taps(job.planner, rows, job.x);
  const int64_t last = ((kVectors > 0 ? kVectors : ceil_div(channels.size(), kLanes)) - 1) * kLanes;
  const Mask is_channel = lane_numbers() < static_cast<int32_t>(channels.size() - last);
  plan.template sample<kGroupsAhead>(channels, y, [&](const auto& step) JAX_CANN_INLINE_LAMBDA {
    if (!taps.can_read(step.corner)) return false;
    const RowOffsets offsets = taps.offsets_of(step.corner),
                     later = taps.offsets_of(step.later_corner);
    const Blend<S> blends = step.blend;
    float* out = step.y;
    Floats total = {}, last_total = {};
    for (int64_t lane = 0; lane < step.points; ++lane, out += y.stride) {
      const Blend<S> blend = blends.map([&](const Floats& weights) JAX_CANN_INLINE_LAMBDA {
        return load_splat(reinterpret_cast<const float*>(&weights) + lane);
      });
      const auto sample = [&](int64_t c) JAX_CANN_INLINE_LAMBDA {
        if (c * sizeof(T) % kCacheLine == 0) taps.prefetch_all(later.of[lane] + c);
        if (c * sizeof(float) % kCacheLine == 0 && !y.streams)
          prefetch(out, c + 2 * kGroupsAhead * kLanes * y.stride);
        const Floats values = blend.of(taps, offsets.of[lane] + c);
        y.put(out + c, values);
        return values;
      };
      if (last > 0) {
        Floats sum = sample(0);
        if constexpr (kVectors > 0) {
          JAX_CANN_UNROLL
          for (int64_t c = kLanes; c < last; c += kLanes) sum += sample(c);
        } else {
          for (int64_t c = kLanes; c < last; c += kLanes) sum += sample(c);
        }
        total += sum;
      }
      last_total += sample(last);
    }
    return S::kWidth == 1 || !has_nan(total + keep_where(is_channel, last_total));
  });
}

// `may_spill` says that this thread writes the next points of y later.
template <class S>
void tile_from_wide_rows(const Job<S>& job, Range points, bool may_spill) {
  const TileGrid<S> grid(job.params, job.entry, points, Tail::kRepeats);
  const RowPlan<S> plan(job, grid, grid.groups());
  alignas(Floats) float stage[kChannelsPerStage * S::kTilePoints + kTileSlack];
  for_each_piece({0, job.params.channels}, kChannelsPerStage, [&](Range channels) {
    const Region part = {channels, points};
    const View out = rows_of(job.y, part, stage, may_spill);
    const int64_t vectors = ceil_div(channels.size(), kLanes);
    with_type(job.x.at(channels.begin, 0), [&](const auto* rows) {
      // With more taps, the loop over the vectors costs too little to unroll.
      if constexpr (S::kTaps <= 8) {
        if (vectors == 1) return sample_rows<1>(job, plan, rows, channels, out);
        if (vectors == 2) return sample_rows<2>(job, plan, rows, channels, out);
        if (vectors == 3) return sample_rows<3>(job, plan, rows, channels, out);
        if (vectors == 4) return sample_rows<4>(job, plan, rows, channels, out);
        if (vectors == 8) return sample_rows<8>(job, plan, rows, channels, out);
      }
      sample_rows<0>(job, plan, rows, channels, out);
    });
    if (out.is_staged) write_rows(job.y, part, stage, out.stride);
  });
}

}  // namespace jax_cann::JAX_CANN_ISA
