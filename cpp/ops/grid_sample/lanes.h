// Which calls cannot fill 16 lanes. Only an entry's shapes decide, since the last bits can change.
#pragma once

#include "ops/grid_sample/params.h"

namespace jax_cann {

inline bool is_bilinear(const GridSample& params) {
  return params.axes == 2 && params.interpolation == Interpolation::kLinear;
}

// Small lattices, whose lines are written as whole vectors of 8.
inline bool has_short_lines(const GridSample& params) {
  const int64_t width = params.line_points;
  return is_bilinear(params) && params.channels == 1 && width >= 8 && width < 16 &&
         params.points >= 48 && params.points <= 256;
}

// Cells need an image as wide as a vector, and lattices one a pixel wider.
inline bool has_narrow_planes(const GridSample& params, int widest, int64_t most_channels) {
  return is_bilinear(params) && params.sizes[0] >= 8 && params.sizes[0] <= widest &&
         params.channels <= (params.x_channel_last ? 1 : most_channels) &&
         params.points >= params.pixels;
}

// Each lane is a channel, unless up to four of them are blended by quads.
inline bool has_short_rows(const GridSample& params) {
  const int64_t fewest = params.interpolation == Interpolation::kNearest ? 2 : 5;
  return params.x_channel_last && params.x.dtype == DType::kFloat32 && params.channels >= fewest &&
         params.channels <= 8;
}

inline Lanes forward_lanes(const GridSample& params) {
  return has_short_lines(params) || has_narrow_planes(params, 16, 8) || has_short_rows(params)
             ? Lanes::kUpToEight
             : Lanes::kMost;
}

inline Lanes grad_x_lanes(const GridSample& params) {
  return has_short_lines(params) || has_narrow_planes(params, 15, 1) ? Lanes::kUpToEight
                                                                     : Lanes::kMost;
}

inline Lanes grad_grid_lanes(const GridSample& params) {
  return has_narrow_planes(params, 15, 4) || has_short_rows(params) ? Lanes::kUpToEight
                                                                    : Lanes::kMost;
}

}  // namespace jax_cann
