#pragma once

#include <cstdint>

#include "base/batch.h"
#include "base/clouds.h"
#include "base/dtype.h"
#include "base/workers.h"
#include "simd/dispatch.h"

namespace jax_cann {

struct StackGroupPoints {
  Counts points;  // N, below 2^31
  Counts rows;    // M
  int64_t channels;
  int64_t samples;

  Elements features;  // or their gradient
  BatchMap features_batch;
  const int32_t* indices;
  BatchMap indices_batch;
  Elements y;  // in the dtype of the features; or its gradient
  BatchMap y_batch;
};

JAX_CANN_KERNEL(stack_group_points_forward, StackGroupPoints)
JAX_CANN_KERNEL(stack_group_points_grad, StackGroupPoints)

}  // namespace jax_cann
