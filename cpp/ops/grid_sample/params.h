#pragma once

#include <cstdint>
#include <utility>

#include "base/batch.h"
#include "base/dtype.h"
#include "base/workers.h"
#include "simd/dispatch.h"

namespace jax_cann {

enum class Interpolation { kNearest, kLinear, kCubic };
enum class Padding { kZeros, kBorder, kReflection, kWrap };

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

  bool swaps_axes = false;  // the grid and its gradient hold y before x; see `lay_flat`

  int64_t image_bytes() const { return channels * pixels * size_of(x.dtype); }
  int64_t x_bytes() const { return x_batch.slices() * image_bytes(); }

  // An image one pixel wide is the same memory as one that is a pixel high, whose taps are
  // neighbours in a line.
  void lay_flat() {
    if (axes != 2 || sizes[0] > 1 || sizes[1] == 1 || interpolation == Interpolation::kNearest)
      return;
    std::swap(sizes[0], sizes[1]);
    swaps_axes = true;
  }
};

JAX_CANN_KERNEL(grid_sample_forward, GridSample)
JAX_CANN_KERNEL(grid_sample_grad_x, GridSample)
JAX_CANN_KERNEL(grid_sample_grad_grid, GridSample)

}  // namespace jax_cann
