#pragma once

#include <cstdint>

#include "base/batch.h"
#include "base/dtype.h"
#include "base/workers.h"
#include "ops/roi_align/bins.h"
#include "simd/dispatch.h"

namespace jax_cann {

struct RoiAlign {
  Binning binning;
  int64_t channels;
  int64_t box_count;
  bool channel_last;

  Elements x;  // or its gradient, in float32
  BatchMap x_batch;
  const float* boxes;
  BatchMap boxes_batch;
  Elements y;  // or its gradient. In the dtype of x.
  BatchMap y_batch;

  int64_t image_size() const { return channels * binning.pixels(); }
};

JAX_CANN_KERNEL(roi_align, roi_align_forward, RoiAlign)
JAX_CANN_KERNEL(roi_align, roi_align_grad, RoiAlign)

}  // namespace jax_cann
