// Unused pixels after each line of the sums for the gradient in x. Without them, points that run
// down an image whose width is a round number would meet only a few sets of the cache, and each
// load would seem to the CPU to follow a store to another line.
#pragma once

#include "ops/grid_sample/scatter_tile.h"
#include "ops/grid_sample/survey.h"

namespace jax_cann::JAX_CANN_ISA {

template <class S>
int32_t gap_for(const GridSample& params) {
  const int64_t width = params.sizes[0], pixel_bytes = block_for(params.channels) * sizeof(float);
  // scatter_narrow_rows.h takes turns with points that are a group apart.
  const bool is_round = width >= 48 && width % (block_for(params.channels) == 4 ? 16 : 128) == 0;
  // With the gaps, pixels must still fit an int32.
  if (!is_round || params.pixels == width || params.pixels > INT32_MAX / 2) return 0;
  // A batch may have only some of its grids turned.
  const int level = places_moving<S>(
      params, 1, [](int axis, float pixels) { return axis == 0 || std::abs(pixels) < 0.5f; });
  return level < kSurveyPlaces - 1 ? static_cast<int32_t>(ceil_div(kCacheLine, pixel_bytes)) : 0;
}

// Writes the sums of a band, whose pixels count the gaps.
inline void write_band(const Image& dx, const Region& band, int64_t width, int64_t gap,
                       const float* sums, int block) {
  if (gap == 0) return write_rows(dx, band, sums, block);
  for_each_run_of(band.points, width + gap, [&](int64_t line, Range run) {
    const Range columns = run.within({0, width});
    if (columns.size() <= 0) return;
    write_rows(dx, {band.channels, {line * width + columns.begin, line * width + columns.end}},
               sums + (line * (width + gap) + columns.begin - band.points.begin) * block, block);
  });
}

}  // namespace jax_cann::JAX_CANN_ISA
