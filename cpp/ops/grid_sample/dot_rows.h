// Each tap's dot product with dy, in a channels-last image: each lane is a channel.
#pragma once

#include "ops/grid_sample/row_taps.h"
#include "ops/grid_sample/slopes.h"

namespace jax_cann::JAX_CANN_ISA {

template <class S, class T>
__attribute__((noinline)) void dot_rows(const Slopes<S>* groups, int64_t points, const T* rows,
                                        const Source& x, int64_t channels, const float* dy,
                                        int64_t dy_stride, Dots<S>* dots) {
  constexpr int kAtOnce = 4;
  const int64_t stride = x.point_stride, whole = channels / kLanes * kLanes;
  const uint32_t safe_pixels = x.safe_pixels;
  const Mask in_tail = lane_numbers() < static_cast<int32_t>(channels - whole);
  for (int64_t g = 0; g * kLanes < points; ++g) {
    for (int first_tap = 0; first_tap < S::kTaps; first_tap += kAtOnce) {
      uint32_t pixels[kAtOnce][kLanes];
      JAX_CANN_UNROLL
      for (int k = 0; k < kAtOnce; ++k) {
        write_as(pixels[k], max(groups[g].pixel[first_tap + k], Ints{}));
      }
      Floats products[kAtOnce][kLanes];
      for (int lane = 0; lane < kLanes; ++lane) {
        const float* upstream = dy + least(g * kLanes + lane, points - 1) * dy_stride;
        if (first_tap == 0 && (g + 1) * kLanes < points) {
          prefetch_taps(groups[g + 1], lane, rows, stride, channels);
        }
        const T* row[kAtOnce];
        JAX_CANN_UNROLL
        for (int k = 0; k < kAtOnce; ++k) row[k] = rows + pixels[k][lane] * stride;
        Floats sums[kAtOnce] = {};
        for (int64_t c = 0; c < whole; c += kLanes) {
          const Floats factor = load(upstream + c);
          JAX_CANN_UNROLL
          for (int k = 0; k < kAtOnce; ++k) sums[k] = mul_add(load(row[k] + c), factor, sums[k]);
        }
        if (whole < channels) {
          const Floats factor = load(upstream + whole);
          JAX_CANN_UNROLL
          for (int k = 0; k < kAtOnce; ++k) {
            const Floats values = __builtin_expect(pixels[k][lane] < safe_pixels, true)
                                      ? load(row[k] + whole)
                                      : load_first(row[k] + whole, channels - whole);
            sums[k] += keep_where(in_tail, values * factor);
          }
        }
        JAX_CANN_UNROLL
        for (int k = 0; k < kAtOnce; ++k) products[k][lane] = sums[k];
      }
      for (int k = 0; k < kAtOnce; ++k) dots[g][first_tap + k] += sum_each(products[k]);
    }
  }
}

template <class S, class T>
void dot_narrow_rows(const Planner<S>& planner, const Slopes<S>* groups, int64_t points,
                     const T* rows, const Source& x, int64_t channels, const View dy,
                     Dots<S>* dots) {
  const RowTaps<S, T> taps(planner, rows, x);
  const Mask is_channel = (lane_numbers() & 3) < static_cast<int32_t>(channels);
  for (int64_t first = 0; first < points; first += kLanes, ++groups, ++dots) {
    const float* source = dy.data + first * dy.stride;
    if (!groups->is_box() || !taps.can_read(groups->corner)) {
      dot_rows(groups, kLanes, rows, x, channels, source, dy.stride, dots);
      continue;
    }
    Floats upstream[4];
    JAX_CANN_UNROLL
    for (int k = 0; k < 4; ++k) {
      upstream[k] = join_quads(
          [&](int quad) JAX_CANN_INLINE_LAMBDA { return source + (4 * quad + k) * dy.stride; });
    }
    const RowOffsets offsets = taps.offsets_of(groups->corner);
    taps.prefetch_ahead(offsets);
    JAX_CANN_UNROLL_SOME
    for (int tap = 0; tap < S::kTaps; ++tap) {
      Floats products[4];
      JAX_CANN_UNROLL
      for (int k = 0; k < 4; ++k)
        products[k] = keep_where(is_channel, taps.quads(tap, offsets, k) * upstream[k]);
      (*dots)[tap] = sum_quads(products);
    }
  }
}

template <class S>
void dots_from_rows(const Planner<S>& planner, const Slopes<S>* groups, const Source& x,
                    const Image& dy, const Region& tile, Dots<S>* dots) {
  alignas(Floats) float stage[kChannelsPerStage * S::kTilePoints + kTileSlack];
  if (has_narrow_rows(x)) {
    const View upstream = staged_rows(dy, tile, stage);
    read_rows(dy, tile, stage, upstream.stride);
    return with_type(x.data, [&](const auto* rows) {
      dot_narrow_rows(planner, groups, tile.points.size(), rows, x, tile.channels.size(), upstream,
                      dots);
    });
  }
  for (int64_t c = 0; c < tile.channels.end; c += kChannelsPerStage) {
    const Region part = {tile.channels.from(c, kChannelsPerStage), tile.points};
    const View upstream = rows_of(dy, part, stage);
    if (upstream.is_staged) read_rows(dy, part, stage, upstream.stride);
    with_type(x.at(c, 0), [&](const auto* rows) {
      dot_rows(groups, tile.points.size(), rows, x, part.channels.size(), upstream.data,
               upstream.stride, dots);
    });
  }
}

}  // namespace jax_cann::JAX_CANN_ISA
