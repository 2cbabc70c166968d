#pragma once

#include <cstdint>

#include "base/batch.h"
#include "base/dtype.h"
#include "base/workers.h"
#include "geometry/axis.h"
#include "ops/grid_sample/plan.h"
#include "ops/grid_sample/tuning.h"
#include "simd/dispatch.h"

namespace jax_cann {

enum class Interpolation { kNearest, kLinear, kCubic };

// One call of any of the three kernels. Each reads some of the arrays and writes one.
struct GridSample {
  int axes;          // 2 or 3
  int32_t sizes[3];  // in the grid's order: width, height, depth
  int64_t pixels;    // their product, below 2^31
  int64_t channels;
  int64_t points;
  int64_t line_points;  // along the last of the grid's axes of points

  Interpolation interpolation;
  Padding padding;
  bool align_corners;
  bool normalized;  // else the grid is in pixels
  bool x_channel_last;
  bool y_channel_last;

  Elements x;  // or its gradient
  BatchMap x_batch;
  Elements grid;
  BatchMap grid_batch;
  Elements y;  // or its gradient
  BatchMap y_batch;
  Elements grid_gradient;  // one slice for every entry of the batch

  bool swaps_axes = false;  // the grid and its gradient hold y before x; see Path::kColumn
  Plan plan = {};

  int64_t image_bytes() const { return channels * pixels * size_of(x.dtype); }
  int64_t x_bytes() const { return x_batch.slices() * image_bytes(); }
  // Whether x or y has several planes, which a stack must copy.
  bool has_planes() const { return channels > 1 && !(x_channel_last && y_channel_last); }
};

// How many floats a pixel's sums take in the gradient in x: 1, or a power of two from 4 on.
inline int block_for(int64_t channels) {
  int block = channels == 1 ? 1 : 4;
  while (block < channels && block < tuning::bands::kWidestBlock) block *= 2;
  return block;
}

// Coordinates in cells may lie from -kCellMargin to the image's size.
constexpr int kCellMargin = 2;

// In a plane as cells, where one line's right margin is the next line's left one.
inline int64_t cell_floats(const GridSample& params) {
  const int64_t width = params.sizes[0], height = params.sizes[1];
  return 2 * ((width + kCellMargin) * (height + kCellMargin + 1) + kCellMargin);
}

// Calls `body(Stencil<axes, taps along each>{})`.
template <template <int, int> class Stencil, class Body>
void with_stencil(const GridSample& params, Body&& body) {
  const bool flat = params.axes == 2;
  switch (params.interpolation) {
    case Interpolation::kNearest:
      return flat ? body(Stencil<2, 1>{}) : body(Stencil<3, 1>{});
    case Interpolation::kLinear:
      return flat ? body(Stencil<2, 2>{}) : body(Stencil<3, 2>{});
    case Interpolation::kCubic:
      return flat ? body(Stencil<2, 4>{}) : body(Stencil<3, 4>{});
  }
}

JAX_CANN_KERNEL(grid_sample, grid_sample_forward, GridSample)
JAX_CANN_KERNEL(grid_sample, grid_sample_grad_x, GridSample)
JAX_CANN_KERNEL(grid_sample, grid_sample_grad_grid, GridSample)

}  // namespace jax_cann
