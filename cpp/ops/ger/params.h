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

// The gradient in one vector: dy times the other one, summed along that one's axis.
struct GerGrad {
  int64_t rows;
  int64_t columns;
  bool sums_rows;
  Elements dy;
  BatchMap dy_batch;
  Elements other;
  BatchMap other_batch;
  Elements gradient;
};

JAX_CANN_KERNEL(ger, Ger)
JAX_CANN_KERNEL(ger_grad, GerGrad)

}  // namespace jax_cann
