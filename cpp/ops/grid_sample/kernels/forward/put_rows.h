// Writing a tile of y as rows of channels.
#pragma once

#include "ops/grid_sample/kernels/row_taps.h"

namespace jax_cann::JAX_CANN_ISA::grid_sample {

// Calls `body(rows, channels, y)` for pieces of the channels, with x's rows from the first of them.
// Narrow rows are written by whole groups. `may_spill` says that this thread writes the next points
// of y later.
template <class S, class Body>
JAX_CANN_INLINE void fill_rows(const Job<S>& job, Range points, bool may_spill, Body body) {
  alignas(Floats) float stage[kChannelsPerStage * S::kTilePoints + kTileSlack];
  for_each_piece({0, job.params.channels}, channels_per_piece(job.y), [&](Range channels) {
    const Region part = {channels, points};
    const View out = !may_spill && job.takes(Path::kQuads) ? staged_rows(job.y, part, stage)
                                                           : rows_of(job.y, part, stage, may_spill);
    with_type<Types::kPixels>(job.x.at(channels.begin, 0),
                              [&](const auto* rows) { body(rows, channels, out); });
    if (out.is_staged) write_rows(job.y, part, stage, out.stride);
  });
}

// Calls `body(vectors)` with a constant: how many vectors the channels fill, or 0 for any number.
template <int kVectors = tuning::unrolled::kMostVectors, class S, class T, class Body>
JAX_CANN_INLINE void with_vector_count(const Job<S>& job, const T* rows, int64_t channels,
                                       Body body) {
  if constexpr (kVectors == 0 || std::is_integral_v<T> || S::kTaps > tuning::unrolled::kMostTaps) {
    body(std::integral_constant<int, 0>{});
  } else if (ceil_div(channels, kLanes) == kVectors && job.takes(Path::kUnrolled)) {
    job.params.plan.note(Path::kUnrolled);
    body(std::integral_constant<int, kVectors>{});
  } else {
    with_vector_count<kVectors - 1>(job, rows, channels, body);
  }
}

// Calls `body(c)` for the first channel of each vector in a range, unrolled if kVectors fixes it.
template <int kVectors, class Body>
JAX_CANN_INLINE void for_each_vector(int64_t begin, int64_t end, Body body) {
  if constexpr (kVectors > 0) {
    JAX_CANN_UNROLL
    for (int64_t c = begin; c < end; c += kLanes) body(c);
  } else {
    for (int64_t c = begin; c < end; c += kLanes) body(c);
  }
}

// About as far as memory is slow.
template <int kVectors>
constexpr int kGroupsAhead = kVectors == 0  ? 1
                             : kVectors > 1 ? 2
                                            : 4;

// Prefetches channel `c` of the point kAhead groups on, whose box is at `later`, and more of y.
template <int kAhead, class S, class T>
JAX_CANN_INLINE void prefetch_later_row(const RowTaps<S, T>& taps, int64_t later, const View y,
                                        const float* out, int64_t c) {
  if (c * sizeof(T) % kCacheLine == 0) taps.prefetch_taps(later + c);
  if (c * sizeof(float) % kCacheLine == 0 && !y.streams)
    prefetch(out, c + 2 * kAhead * kLanes * y.stride);
}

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

}  // namespace jax_cann::JAX_CANN_ISA::grid_sample
