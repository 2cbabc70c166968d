#pragma once

#include <cstdint>
#include <utility>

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

  // One column is the same memory as one row, which fills vectors.
  void lay_flat() {
    if (columns != 1) return;
    std::swap(rows, columns);
    std::swap(x1, x2);
    std::swap(x1_batch, x2_batch);
  }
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

  int64_t kept() const { return sums_rows ? columns : rows; }
  int64_t summed() const { return sums_rows ? rows : columns; }

  void lay_flat() {
    if (columns != 1) return;
    std::swap(rows, columns);
    sums_rows = !sums_rows;
  }
};

JAX_CANN_KERNEL(ger, ger, Ger)
JAX_CANN_KERNEL(ger, ger_grad, GerGrad)

}  // namespace jax_cann
