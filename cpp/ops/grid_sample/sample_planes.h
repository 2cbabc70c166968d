// Sampling a channels-first image: each lane is a point.
#pragma once

#include "ops/grid_sample/fetch.h"
#include "ops/grid_sample/walk.h"

namespace jax_cann::JAX_CANN_ISA {

// A group's weights, in the form that costs each channel least: one for each tap, or for bicubic,
// whose taps outnumber the registers, one for each row and each column.
template <class S>
class Blend {
 public:
  JAX_CANN_INLINE explicit Blend(const Factors<S>& group) {
    if constexpr (S::kWidth == 1) return;
    JAX_CANN_UNROLL
    for (int k = 0; k < S::kWidth; ++k) columns_[k] = group.weight[0][k];
    JAX_CANN_UNROLL
    for (int row = 0; row < Planner<S>::kRows; ++row) {
      rows_[row] = group.weight[1][row % S::kWidth];
      if constexpr (S::kAxes == 3) rows_[row] *= group.weight[2][row / S::kWidth];
      if constexpr (S::kWidth == 2) {
        taps_[2 * row] = rows_[row] * columns_[0];
        taps_[2 * row + 1] = rows_[row] * columns_[1];
      }
    }
  }

  JAX_CANN_INLINE Floats weight(int tap) const {
    return rows_[tap / S::kWidth] * columns_[tap % S::kWidth];
  }

  template <bool kIsInterior, class Fetch, class T>
  JAX_CANN_INLINE Floats of(const Footprint<S>& group, Fetch fetch, const T* plane) const {
    Floats sum = {}, row_sum = {};
    fetch(plane, [&](int tap, Floats values) JAX_CANN_INLINE_LAMBDA {
      if constexpr (!kIsInterior) values = zero_outside(group.pixel[tap], values);
      if constexpr (S::kWidth == 1) {
        sum = values;
      } else if constexpr (S::kWidth == 2) {
        sum = tap == 0 ? values * taps_[0] : mul_add(values, taps_[tap], sum);
      } else {
        row_sum = tap % 4 == 0 ? values * columns_[0] : mul_add(values, columns_[tap % 4], row_sum);
        if (tap % 4 == 3) sum = mul_add(row_sum, rows_[tap / 4], sum);
      }
    });
    return sum;
  }

 private:
  Floats columns_[S::kWidth], rows_[Planner<S>::kRows], taps_[S::kWidth == 2 ? S::kTaps : 1];
};

// A bicubic row of taps is one quad. Transposing the weights to match, once, spares transposing
// the taps of every channel.
template <class S>
JAX_CANN_INLINE void sample_cubic_box(const Planner<S>& planner, const Corners& corners,
                                      const Blend<S>& blend, const float* planes,
                                      int64_t plane_stride, int64_t channels, float* out,
                                      int64_t out_stride) {
  Floats weights[S::kTaps];
  JAX_CANN_UNROLL
  for (int tap = 0; tap < S::kTaps; ++tap) weights[tap] = blend.weight(tap);
  JAX_CANN_UNROLL
  for (int tap = 0; tap < S::kTaps; tap += 4) transpose_quads(weights + tap);
  for (int64_t c = 0; c < channels; ++c, out += out_stride) {
    Floats sums[4] = {};
    for_each_row(planner, corners.pixel[0], planes + c * plane_stride,
                 [&](int row, auto* start) JAX_CANN_INLINE_LAMBDA {
                   JAX_CANN_UNROLL
                   for (int k = 0; k < 4; ++k) {
                     const Floats quads = join_quads([&](int quad) JAX_CANN_INLINE_LAMBDA {
                       return start + corners.pixel[4 * quad + k];
                     });
                     sums[k] = mul_add(quads, weights[4 * row + k], sums[k]);
                   }
                 });
    prefetch(out, kStreamAhead);
    store(out, sum_quads(sums));
  }
}

template <class S, class T>
__attribute__((noinline)) void sample_planes(const Planner<S>& planner, const Factors<S>* groups,
                                             int64_t points, const T* planes, int64_t plane_stride,
                                             int64_t channels, const View y) {
  const T* const end = planes + channels * plane_stride;
  for (int64_t first = 0; first < points; first += kLanes, ++groups) {
    float* out = y.data + first;
    if constexpr (S::kWidth == 4 && std::is_same_v<T, float>) {
      if (groups->pattern == Pattern::kBox) {
        sample_cubic_box(planner, Corners(groups->corner), Blend<S>(*groups), planes, plane_stride,
                         channels, out, y.stride);
        continue;
      }
    }
    with_fetcher(planner, *groups, [&](auto fetch, auto is_interior) JAX_CANN_INLINE_LAMBDA {
      const Blend<S> blend(*groups);
      const T* plane = planes;
      do {
        prefetch(out, kStreamAhead);
        store(out, blend.template of<decltype(is_interior)::value>(*groups, fetch, plane));
        out += y.stride;
      } while ((plane += plane_stride) != end);
    });
  }
}

template <class S>
void tile_from_planes(const Planner<S>& planner, int64_t entry, const Source& x, const Image& y,
                      const Region& tile) {
  Factors<S> groups[S::kTileGroups];
  planner.template plan<true>(entry, tile.points, groups);
  alignas(Floats) float stage[kPlanesPerPass * S::kTilePoints];
  for (int64_t c = 0; c < tile.channels.end; c += kPlanesPerPass) {
    const Region part = {tile.channels.from(c, kPlanesPerPass), tile.points};
    const View out = planes_of(y, part, stage, S::kTilePoints);
    with_type(x.at(c, 0), [&](const auto* planes) {
      sample_planes(planner, groups, tile.points.size(), planes, x.channel_stride,
                    part.channels.size(), out);
    });
    if (out.is_staged) write_planes(y, part, stage, out.stride);
  }
}

}  // namespace jax_cann::JAX_CANN_ISA
