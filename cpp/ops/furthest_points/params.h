#pragma once

#include <cstdint>

#include "base/batch.h"
#include "base/clouds.h"
#include "base/workers.h"
#include "simd/dispatch.h"

namespace jax_cann {

struct FurthestPoints {
  Counts points;  // below 2^31
  int64_t picks;

  const float* xyz;
  BatchMap xyz_batch;
  int32_t* indices;  // one slice for every entry of the batch
};

JAX_CANN_KERNEL(furthest_points, furthest_points, FurthestPoints)

}  // namespace jax_cann
