#pragma once

#include "neighbours/search.h"
#include "simd/dispatch.h"

namespace jax_cann {

struct Knn : Search {
  float* distances;  // like the indices
};

JAX_CANN_KERNEL(knn, knn, Knn)

}  // namespace jax_cann
