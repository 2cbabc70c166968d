#pragma once

#include "neighbours/search.h"
#include "simd/dispatch.h"

namespace jax_cann {

struct BallQuery : Search {
  const float* radius;
  BatchMap radius_batch;
};

JAX_CANN_KERNEL(ball_query, ball_query, BallQuery)

}  // namespace jax_cann
