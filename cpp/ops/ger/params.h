#pragma once

#include <cstdint>

#include "base/batch.h"
#include "base/dtype.h"
#include "base/workers.h"
#include "simd/dispatch.h"

namespace jax_cann {

struct Ger {
  int64_t rows;
  int64_t columns;
  Elements x1;
  BatchMap x1_batch;
  Elements x2;
  BatchMap x2_batch;
  void* y;  // all three have one dtype
};

JAX_CANN_KERNEL(ger, Ger)

}  // namespace jax_cann
