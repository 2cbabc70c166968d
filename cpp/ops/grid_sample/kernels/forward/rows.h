// Sampling a channels-last image: each lane is a channel. Every store is of a whole vector,
// and what it spills into later points is overwritten when their turn comes.
#pragma once

#include "ops/grid_sample/kernels/forward/put_rows.h"
#include "ops/grid_sample/kernels/forward/row_boxes.h"

namespace jax_cann::JAX_CANN_ISA::grid_sample {

template <int kVectors, class S, class T>
__attribute__((noinline)) void sample_rows(const Job<S>& job, const RowBoxes<S>& plan,
                                           const T* rows, Range channels, const View y) {
  const RowTaps<S, T> taps(job.locator, rows, job.x);
  constexpr int kAhead = kGroupsAhead<kVectors>;
  const int64_t last = ((kVectors > 0 ? kVectors : ceil_div(channels.size(), kLanes)) - 1) * kLanes;
  const Mask is_channel = lane_numbers() < static_cast<int32_t>(channels.size() - last);
  plan.template sample<kAhead>(taps, channels, y, [&](const auto& step) JAX_CANN_INLINE_LAMBDA {
    const Blend<S> blends = step.blend;
    float* out = step.y;
    Floats total = {}, last_total = {};
    for (int64_t lane = 0; lane < step.points; ++lane, out += y.stride) {
      const Blend<S> blend = blends.map([&](const Floats& weights) JAX_CANN_INLINE_LAMBDA {
        return load_splat(reinterpret_cast<const float*>(&weights) + lane);
      });
      const auto sample = [&](int64_t c) JAX_CANN_INLINE_LAMBDA {
        prefetch_later_row<kAhead>(taps, step.later.of[lane], y, out, c);
        const Floats values = blend.of(taps, step.offsets.of[lane] + c);
        y.put(out + c, values);
        return values;
      };
      if (last > 0) {
        Floats sum = sample(0);
        for_each_vector<kVectors>(kLanes, last,
                                  [&](int64_t c) JAX_CANN_INLINE_LAMBDA { sum += sample(c); });
        total += sum;
      }
      last_total += sample(last);
    }
    return !has_nan(total + keep_where(is_channel, last_total));
  });
}

template <class S>
void tile_from_rows(const Job<S>& job, Range points, bool may_spill) {
  const TileGrid<S> grid(job.params, job.entry, points, Tail::kRepeats);
  const RowBoxes<S> plan(job, grid, grid.groups());
  fill_rows(job, points, may_spill, [&](const auto* rows, Range channels, const View out) {
    with_vector_count(job, rows, channels.size(), [&](auto vectors) {
      sample_rows<decltype(vectors)::value>(job, plan, rows, channels, out);
    });
  });
}

}  // namespace jax_cann::JAX_CANN_ISA::grid_sample
