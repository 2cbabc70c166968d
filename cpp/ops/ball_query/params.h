#pragma once

#include <cstdint>

#include "base/batch.h"
#include "base/clouds.h"
#include "base/workers.h"
#include "simd/dispatch.h"

namespace jax_cann {

struct BallQuery {
  Counts points;  // below 2^31
  Counts rows;    // one for each centre
  int64_t samples;

  const float* xyz;
  BatchMap xyz_batch;
  const float* centres;
  BatchMap centres_batch;
  const float* radius;
  BatchMap radius_batch;
  int32_t* indices;  // one slice for every entry of the batch
};

JAX_CANN_KERNEL(ball_query, ball_query, BallQuery)

}  // namespace jax_cann
