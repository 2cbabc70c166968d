// Each tap's dot product with dy, in a channels-last image of two to four channels. Rows are
// transposed as they are read, so each lane is a point.
#pragma once

#include "ops/grid_sample/kernels/grad_grid/slopes.h"
#include "ops/grid_sample/kernels/row_taps.h"
#include "ops/grid_sample/kernels/row_windows.h"

namespace jax_cann::JAX_CANN_ISA::grid_sample {

// The channels of the group that starts at `first`, and after them arbitrary values.
template <int kCount>
JAX_CANN_INLINE void read_channels(const View dy, int64_t first, Floats (&channels)[kCount]) {
  const float* const rows = dy.data + first * dy.stride;
  prefetch_run(rows, kCount * kStreamAhead, kCount * kLanes);
  if (__builtin_expect(dy.stride == kCount, true)) return load_unzipped(rows, channels);
  Floats quad[4];
  gather<4>([&](int lane) JAX_CANN_INLINE_LAMBDA { return rows + lane * dy.stride; }, quad);
  JAX_CANN_UNROLL
  for (int c = 0; c < kCount; ++c) channels[c] = quad[c];
}

// For a group that is no box, near the end of x, or past 32-bit offsets. A tap outside reads the
// first pixel.
template <class S, class T>
__attribute__((noinline)) void dot_narrow_taps(const Job<S>& job, const Ints (&pixels)[S::kTaps],
                                               const T* rows, const View& dy, int64_t first,
                                               Dots<S>& dots) {
  const int64_t channels = job.params.channels, stride = job.x.point_stride;
  Floats upstream[4];
  read_channels(dy, first, upstream);
  for (int tap = 0; tap < S::kTaps; ++tap) {
    const Ints inside = max(pixels[tap], Ints{});
    const Corners places(inside);
    const auto at = [&](int lane)
                        JAX_CANN_INLINE_LAMBDA { return rows + places.pixel[lane] * stride; };
    Floats values[4] = {};
    if (all(is_below(inside, job.x.safe_pixels))) {
      gather<4>(at, values);
    } else {
      for (int64_t c = 0; c < channels; ++c)
        gather<1>([&](int lane) JAX_CANN_INLINE_LAMBDA { return at(lane) + c; }, values + c);
    }
    Floats sum = values[0] * upstream[0];
    for (int64_t c = 1; c < channels; ++c) sum = mul_add(values[c], upstream[c], sum);
    dots[tap] = sum;
  }
}

template <int kChannels, class S, class T>
__attribute__((noinline)) void dot_row_windows(const Locator<S>& locator, const SlopedTaps<S>& plan,
                                               const T* rows, const float* dy, Dots<S>* dots) {
  const WindowRows lines = rows_of_row_windows<kChannels>(locator);
  const float* const coordinates = plan.grid.coordinates();
  for (const Window& window : plan.windows) {
    prefetch_later_group<S>(coordinates, window.first);
    const float* const upstream = dy + window.first * kChannels;
    prefetch_run(upstream, kChannels * kStreamAhead, kChannels * kLanes);
    alignas(Floats) float products[S::kTaps][kChannels * kLanes];
    for_each_part<kChannels>(window, [&](const Window& part, int first) JAX_CANN_INLINE_LAMBDA {
      const Floats factors = load(upstream + first);
      const WindowFetcher<S, kChannels> fetch(part, lines);
      fetch(rows, [&](int tap, Floats values)
                      JAX_CANN_INLINE_LAMBDA { store(products[tap] + first, values * factors); });
    });
    JAX_CANN_UNROLL
    for (int tap = 0; tap < S::kTaps; ++tap) {
      Floats terms[kChannels];
      load_unzipped(products[tap], terms);
      const Floats sum = terms[0] + terms[1];
      dots[group_at(window.first)][tap] = kChannels == 2 ? sum : sum + terms[kChannels - 1];
    }
  }
}

struct NarrowBox {
  RowOffsets offsets;
  uint32_t first;
};

// A row of a box is one run of memory, in which the pixels lie kStride elements apart.
template <int kStride, class S, class T>
__attribute__((noinline)) void dot_narrow_boxes(const Job<S>& job,
                                                const List<NarrowBox, S::kTileGroups>& boxes,
                                                const T* rows, const float* coordinates,
                                                const View dy, Dots<S>* all_dots) {
  const RowTaps<S, T> taps(job.locator, rows, job.x);
  // Packing pads three channels to four.
  const Mask has_fourth = splat(-int32_t{job.params.channels == 4});
  const bool jumps = job.locator.has_far_rows();
  for (const NarrowBox& box : boxes) {
    prefetch_later_group<S>(coordinates, box.first);
    if (__builtin_expect(jumps, false)) {
      taps.prefetch_boxes((&box + least(4, boxes.end() - &box - 1))->offsets);
    } else {
      taps.prefetch_ahead(box.offsets);
    }
    Floats upstream[kStride];
    read_channels(dy, box.first, upstream);
    if constexpr (kStride == 4) upstream[3] = keep_where(has_fourth, upstream[3]);
    Corners corners(box.offsets.of);
    Floats* const dots = all_dots[group_at(box.first)];
    JAX_CANN_UNROLL_SOME
    for (int tap = 0; tap < S::kTaps; tap += S::kWidth) {
      const T* const start = taps.start(tap);
      Floats values[4], sum = {};
      JAX_CANN_UNROLL
      for (int i = 0; i < S::kWidth * kStride; ++i) {
        if (i % 4 == 0) {
          corners.hide();
          gather<4>([&](int lane)
                        JAX_CANN_INLINE_LAMBDA { return start + corners.pixel[lane] + i; },
                    values);
        }
        const int c = i % kStride;
        const Floats value = c == 3 ? keep_where(has_fourth, values[3]) : values[i % 4];
        sum = c == 0 ? value * upstream[0] : mul_add(value, upstream[c], sum);
        if (c == kStride - 1) dots[tap + i / kStride] = sum;
      }
    }
  }
}

template <class S>
__attribute__((noinline)) void dots_from_quads(const Job<S>& job, const SlopedTaps<S>& plan,
                                               Dots<S>* dots) {
  const Region tile = {{0, job.params.channels}, plan.points};
  alignas(Floats) float stage[4 * S::kTilePoints + kTileSlack];
  // Rows are read by whole groups.
  const View dy = rows_to_read(job.y, job.params.points, tile, 4 * kLanes, stage,
                               staged_rows(job.y, tile, stage).stride);
  with_type(job.x.data, [&](const auto* rows) {
    if constexpr (kHasRowWindows<S>) {
      if (dy.stride == 2) dot_row_windows<2>(job.locator, plan, rows, dy.data, dots);
      if (dy.stride == 3) dot_row_windows<3>(job.locator, plan, rows, dy.data, dots);
    }
    const RowTaps taps(job.locator, rows, job.x);
    List<NarrowBox, S::kTileGroups> boxes;
    NarrowBox* next = boxes.begin();
    const auto take = [&](Ints corner, int64_t first) JAX_CANN_INLINE_LAMBDA {
      if (!taps.can_read(corner)) return false;
      taps.find_offsets(corner, next->offsets);
      next++->first = static_cast<uint32_t>(first);
      return true;
    };
    for (const SlopedBox<S>& box : plan.boxes) {
      if (__builtin_expect(take(box.corner, box.first), true)) continue;
      Slopes<S> group;
      job.locator.plan_one(plan.grid, group_at(box.first), group);
      dot_narrow_taps(job, group.pixel, rows, dy, box.first, dots[group_at(box.first)]);
    }
    for (const int64_t g : plan.planned) {
      const Slopes<S>& group = plan.groups[g];
      if (!group.is_box() || !take(group.corner, plan.grid.first_of(g)))
        dot_narrow_taps(job, group.pixel, rows, dy, plan.grid.first_of(g), dots[g]);
    }
    boxes.end_at(next);
    const float* const coordinates = plan.grid.coordinates();
    if (job.x.point_stride == 2) dot_narrow_boxes<2>(job, boxes, rows, coordinates, dy, dots);
    if (job.x.point_stride == 3) dot_narrow_boxes<3>(job, boxes, rows, coordinates, dy, dots);
    if (job.x.point_stride == 4) dot_narrow_boxes<4>(job, boxes, rows, coordinates, dy, dots);
  });
}

}  // namespace jax_cann::JAX_CANN_ISA::grid_sample
