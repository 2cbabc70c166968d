// Asking all at once for the rectangle of pixels under a compact 2-D grid, so that its cache misses
// overlap. As in lookahead.h, nothing here affects a result.
#pragma once

#include "ops/grid_sample/planner.h"
#include "simd/tiles.h"

namespace jax_cann::JAX_CANN_ISA {

// In a batch of lookups, as in RAFT, each image is read once, around one place. This is how many
// entries ahead to ask for those places, or 0 for other calls.
template <class S>
int64_t crops_ahead(const GridSample& params) {
#if defined(JAX_CANN_SANITIZE)
  constexpr int64_t kCachedValues = 0;
#else
  constexpr int64_t kCachedValues = 2'000'000;
#endif
  constexpr int64_t kMostPoints = least(S::kTilePoints, 256), kMostValuesAhead = 1024;
  const bool is_lookup = S::kAxes == 2 && params.points >= kLanes && params.points <= kMostPoints &&
                         params.pixels > 4 * params.points;
  if (!is_lookup || params.x_batch.slices() * params.channels * params.pixels <= kCachedValues)
    return 0;
  return least(kMostValuesAhead / (params.points * params.channels), 4);
}

// Spreads the extremes of the even lanes, and those of the odd ones.
template <int kDistance = kLanes / 2>
JAX_CANN_INLINE void bound_pairs(Floats& low, Floats& high) {
  low = min(low, shuffle<partner<kDistance>>(low, low));
  high = max(high, shuffle<partner<kDistance>>(high, high));
  if constexpr (kDistance > 2) bound_pairs<kDistance / 2>(low, high);
}

// The columns and lines that hold an entry's taps, padding aside.
struct Crop {
  Range columns;
  Range lines;
};

template <class S>
JAX_CANN_INLINE Crop crop_of(const GridSample& params, const Axes<S>& axes, int64_t entry) {
  const int64_t count = 2 * params.points;
  Floats low = {}, high = {};
  with_type(grid_from<S>(params, entry, 0), [&](const auto* grid) {
    low = high = load(grid + count - kLanes);
    for (int64_t i = 0; i < count - kLanes; i += kLanes) {
      prefetch(grid, i + 2 * count);
      low = min(load(grid + i), low);
      high = max(load(grid + i), high);
    }
  });
  bound_pairs(low, high);
  if (params.swaps_axes) low = swap_axes(low), high = swap_axes(high);
  const Floats ends = shuffle<in_quads<0, 4, 1, 5>>(low, high);
  const Floats reach = to_floats((lane_numbers() & 1) * (S::kWidth - 1) - S::kWidth / 4);
  const auto side = [&](int i) JAX_CANN_INLINE_LAMBDA {
    const Ints pixels =
        to_ints(clamp(to_pixel(axes[i], ends) + reach, Floats{}, splat(axes[i].last)));
    return Range{pixels[2 * i], pixels[2 * i + 1] + int64_t{1}};
  };
  return {side(0), side(1)};
}

template <class S>
__attribute__((noinline)) void ask_for_crop(const GridSample& params, const Axes<S>& axes,
                                            int64_t entry, const Image& x) {
  count_as_effect();
  const Crop crop = crop_of<S>(params, axes, entry);
  const int64_t size = size_of(x.data.dtype), pixel = x.point_stride * size;
  // Points that lie far apart would leave most of the crop's cache lines unread.
  if (crop.columns.size() * crop.lines.size() > (pixel <= 16 ? 20 : 8) * params.points) return;
  const int64_t last = crop.columns.size() * pixel - 1, line = axes[1].stride * pixel;
  const char* const image = static_cast<const char*>(x.data.data);
  for (int64_t plane = 0; plane < (x.is_planar() ? params.channels : 1); ++plane) {
    int64_t first =
        plane * x.channel_stride * size + crop.lines.begin * line + crop.columns.begin * pixel;
    for (int64_t left = crop.lines.size(); left > 0; --left, first += line) {
      for (int64_t i = 0; i < last; i += kCacheLine) prefetch<Cache::kSecond>(image, first + i);
      prefetch<Cache::kSecond>(image, first + last);
    }
  }
}

}  // namespace jax_cann::JAX_CANN_ISA
