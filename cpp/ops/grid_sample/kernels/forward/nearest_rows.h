// Nearest sampling of a channels-last image, which copies a row of channels for each point. What a
// store spills into later points is overwritten when their turn comes.
#pragma once

#include "ops/grid_sample/geometry/nearest.h"
#include "ops/grid_sample/kernels/forward/put_rows.h"

namespace jax_cann::JAX_CANN_ISA::grid_sample {

// For a group near the end of x, or past 32-bit offsets. Touches no element past the `channels`.
template <class T>
__attribute__((noinline)) void copy_exactly(const NearestTap& group, int64_t points, const T* rows,
                                            int64_t stride, int64_t channels, const View& y) {
  for (int64_t lane = 0; lane < points; ++lane) {
    for (int64_t c = 0; c < channels; c += kLanes) {
      const Floats values = load_first(rows + group.pixel[lane] * stride + c, channels - c);
      store_first(y.data + lane * y.stride + c, keep_where(splat(group.is_inside[lane]), values),
                  channels - c);
    }
  }
}

// A point outside may have the last pixel, where no vector can be read.
JAX_CANN_INLINE Ints readable_pixels(const NearestTap& group) {
  return group.pixel & group.is_inside;
}

// Calls `body(group, offsets, y, points)` for each group that can be read by whole vectors, and
// fills the others.
template <class S, class T, class Body>
JAX_CANN_INLINE void for_each_nearest(const Job<S>& job, const NearestTaps<S>& nearest,
                                      int64_t points, const RowTaps<S, T>& taps, int64_t channels,
                                      View y, Body body) {
  for (const NearestTap* group = nearest.groups(); points > 0;
       ++group, points -= kLanes, y.data += kLanes * y.stride) {
    const Ints pixel = readable_pixels(*group);
    if (__builtin_expect(taps.can_read(pixel), true)) {
      body(group, taps.offsets_of(pixel), y.data, points);
    } else {
      copy_exactly(*group, least(points, kLanes), taps.start(0), job.x.point_stride, channels,
                   View(y));
    }
  }
}

template <class S, class T>
JAX_CANN_INLINE void copy_quads(const RowTaps<S, T>& taps, const RowOffsets& offsets,
                                Mask is_inside, float* y, int64_t stride) {
  Floats values[4];
  JAX_CANN_UNROLL
  for (int k = 0; k < 4; ++k) {
    const Mask is_kept = bits_as<Mask>(spread_in_quads(bits_as<Floats>(is_inside), k));
    taps.fetch_quads(offsets, k, [&](int, Floats quads) JAX_CANN_INLINE_LAMBDA {
      values[k] = keep_where(is_kept, quads);
    });
  }
  put_quads(values, y, stride);
}

template <class S, class T>
__attribute__((noinline)) void copy_tile_of_quads(const Job<S>& job, const NearestTaps<S>& nearest,
                                                  int64_t points, const T* rows, const View y) {
  const RowTaps<S, T> taps(job.locator, rows, job.x);
  const bool is_cold = job.locator.is_cold();
  const auto copy = [&](const NearestTap* group, const RowOffsets& offsets, float* out,
                        int64_t left) JAX_CANN_INLINE_LAMBDA {
    if (__builtin_expect(is_cold, false)) {
      taps.prefetch_boxes(taps.offsets_of(group[least(4, (left - 1) / kLanes)].pixel));
    } else {
      taps.prefetch_ahead(offsets);
    }
    copy_quads(taps, offsets, group->is_inside, out, y.stride);
  };
  for_each_nearest(job, nearest, points, taps, job.params.channels, y, copy);
}

template <int kVectors, class S, class T>
__attribute__((noinline)) void copy_rows(const Job<S>& job, const NearestTaps<S>& nearest,
                                         int64_t points, const T* rows, int64_t channels,
                                         const View y) {
  const RowTaps<S, T> taps(job.locator, rows, job.x);
  constexpr int kAhead = kGroupsAhead<kVectors>;
  const int64_t width = kVectors > 0 ? kVectors * kLanes : channels;
  const auto copy = [&](const NearestTap* group, const RowOffsets& offsets, float* out,
                        int64_t left) JAX_CANN_INLINE_LAMBDA {
    const RowOffsets later = taps.offsets_of(group[least(kAhead, (left - 1) / kLanes)].pixel);
    for (int64_t lane = 0; lane < least(left, kLanes); ++lane, out += y.stride) {
      const Mask is_inside = splat(group->is_inside[lane]);
      const T* const row = rows + offsets.of[lane];
      for_each_vector<kVectors>(0, width, [&](int64_t c) JAX_CANN_INLINE_LAMBDA {
        prefetch_later_row<kAhead>(taps, later.of[lane], y, out, c);
        y.put(out + c, keep_where(is_inside, load(row + c)));
      });
    }
  };
  for_each_nearest(job, nearest, points, taps, channels, y, copy);
}

template <class S>
void tile_from_nearest_rows(const Job<S>& job, Range points, bool may_spill) {
  const TileGrid<S> grid(job.params, job.entry, points, Tail::kRepeats);
  const NearestTaps<S> nearest(job.locator.axes(), grid);
  fill_rows(job, points, may_spill, [&](const auto* rows, Range channels, const View out) {
    if (job.takes(Path::kQuads)) return copy_tile_of_quads(job, nearest, points.size(), rows, out);
    with_vector_count(job, rows, channels.size(), [&](auto vectors) {
      copy_rows<decltype(vectors)::value>(job, nearest, points.size(), rows, channels.size(), out);
    });
  });
}

}  // namespace jax_cann::JAX_CANN_ISA::grid_sample
