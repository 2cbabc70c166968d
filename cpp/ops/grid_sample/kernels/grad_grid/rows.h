// Each tap's dot product with dy, in a channels-last image: each lane is a channel.
#pragma once

#include "ops/grid_sample/kernels/grad_grid/slopes.h"
#include "ops/grid_sample/kernels/job.h"

namespace jax_cann::JAX_CANN_ISA::grid_sample {

// For a group near the end of x, or past 32-bit offsets. It adds in the same order as the
// others, and touches no element past the `channels`.
template <class S, class T>
__attribute__((noinline)) void dot_tap_by_tap(const Slopes<S>& group, int64_t points, const T* rows,
                                              int64_t stride, int64_t channels, const View dy,
                                              Dots<S>& dots) {
  const int64_t last = round_up(channels, kLanes) - kLanes;
  for (int tap = 0; tap < S::kTaps; ++tap) {
    Floats products[kLanes] = {};
    for (int64_t lane = 0; lane < least(points, kLanes); ++lane) {
      const T* const row = rows + most(group.pixel[tap][lane], 0) * stride;
      const float* const factors = dy.data + lane * dy.stride;
      products[lane] =
          load_first(row + last, channels - last) * load_first(factors + last, channels - last);
      for (int64_t c = 0; c < last; c += kLanes)
        products[lane] = mul_add(load(row + c), load(factors + c), products[lane]);
    }
    dots[tap] += sum_each(products);
  }
}

// From the start of the image to four of a group's taps. One outside reads the first pixel.
struct TapOffsets {
  template <class S>
  JAX_CANN_INLINE TapOffsets(const Footprint<S>& group, int first_tap, uint32_t stride) {
    JAX_CANN_UNROLL
    for (int k = 0; k < 4; ++k)
      write_as(of[k], bits_as<Words>(max(group.pixel[first_tap + k], Ints{})) * stride);
  }

  uint32_t of[4][kLanes];
};

template <class S, class T>
__attribute__((noinline)) void dot_rows(const Slopes<S>* groups, int64_t points, const T* rows,
                                        const Source& x, int64_t channels, const View dy,
                                        Dots<S>* dots) {
  const int64_t groups_ahead = channels > 2 * kLanes ? 1 : 2;
  const auto stride = static_cast<uint32_t>(x.point_stride);
  const auto limit = static_cast<int32_t>(least(x.safe_pixels, INT32_MAX / x.point_stride));
  const int64_t last = round_up(channels, kLanes) - kLanes;
  const Mask is_channel = lane_numbers() < static_cast<int32_t>(channels - last);
  const int64_t count = ceil_div(points, kLanes);
  for (int64_t g = 0; g < count; ++g) {
    const View upstream = dy.at(g * kLanes * dy.stride);
    Ints highest = {};
    JAX_CANN_UNROLL
    for (const Ints& pixel : groups[g].pixel) highest = max(highest, pixel);
    if (!all(highest < limit)) {
      dot_tap_by_tap(groups[g], points - g * kLanes, rows, x.point_stride, channels, upstream,
                     dots[g]);
      continue;
    }
    const int64_t lanes = least(points - g * kLanes, kLanes);
    for (int first_tap = 0; first_tap < S::kTaps; first_tap += 4) {
      const TapOffsets own(groups[g], first_tap, stride);
      const TapOffsets later(groups[least(g + groups_ahead, count - 1)], first_tap, stride);
      // Each quad of a point's sums holds a part of its four dot products.
      Floats sums[kLanes];
      const float* factors = upstream.data;
      for (int64_t lane = 0; lane < lanes; ++lane, factors += dy.stride) {
        Floats products[4] = {};
        const auto add = [&](int64_t c, bool is_last) JAX_CANN_INLINE_LAMBDA {
          const Floats factor = load(factors + c);
          if (c * sizeof(float) % kCacheLine == 0) prefetch(factors, c + 2 * kLanes * dy.stride);
          JAX_CANN_UNROLL
          for (int k = 0; k < 4; ++k) {
            if (c * sizeof(T) % kCacheLine == 0)
              prefetch<Cache::kSecond>(rows + c, later.of[k][lane]);
            const Floats values = load(rows + c + own.of[k][lane]);
            products[k] = is_last ? keep_where(is_channel, values * factor)
                                  : mul_add(values, factor, products[k]);
          }
        };
        // The masked vector starts the sums. The rest go upward, which is faster on wide rows.
        add(last, true);
        JAX_CANN_UNROLL_SOME
        for (int64_t c = 0; c < last; c += kLanes) add(c, false);
        sums[lane] = sum_quads(products);
      }
      for (int64_t lane = lanes; lane < kLanes; ++lane) sums[lane] = Floats{};
      Floats totals[4];
      JAX_CANN_UNROLL
      for (int i = 0; i < 4; ++i) totals[i] = sum_across_quads(sums + i * (kLanes / 4));
      unzip(totals);
      JAX_CANN_UNROLL
      for (int k = 0; k < 4; ++k) dots[g][first_tap + k] += totals[k];
    }
  }
}

template <class S>
void dots_from_rows(const Job<S>& job, const Slopes<S>* groups, Range points, Dots<S>* dots) {
  const Source& x = job.x;
  alignas(Floats) float stage[kChannelsPerStage * S::kTilePoints + kTileSlack];
  for_each_piece({0, job.params.channels}, channels_per_piece(job.y), [&](Range piece) {
    const Region part = {piece, points};
    const int64_t channels = piece.size(), vectors = ceil_div(channels, kLanes);
    const View dy = rows_to_read(job.y, job.params.points, part, vectors * kLanes, stage,
                                 staged_rows(job.y, part, stage).stride);
    with_type(x.at(piece.begin, 0), [&](const auto* rows) {
      dot_rows(groups, points.size(), rows, x, channels, dy, dots);
    });
  });
}

}  // namespace jax_cann::JAX_CANN_ISA::grid_sample
