#pragma once

#include <cstdint>

#include "base/batch.h"
#include "base/clouds.h"
#include "base/dtype.h"
#include "base/workers.h"
#include "simd/dispatch.h"

namespace jax_cann {

// One call of any of the three kernels.
struct PointInterpolation {
  Counts points;  // N, below 2^31
  Counts rows;    // M
  int64_t channels;
  int64_t samples;

  Elements features;  // or their gradient, in float32
  BatchMap features_batch;
  const int32_t* indices;
  BatchMap indices_batch;
  float* weights;  // or their gradient
  BatchMap weights_batch;
  Elements y;  // or its gradient. In the dtype of the features.
  BatchMap y_batch;
};

JAX_CANN_KERNEL(interpolate_points, interpolation_forward, PointInterpolation)
JAX_CANN_KERNEL(interpolate_points, interpolation_grad_features, PointInterpolation)
JAX_CANN_KERNEL(interpolate_points, interpolation_grad_weights, PointInterpolation)

}  // namespace jax_cann
