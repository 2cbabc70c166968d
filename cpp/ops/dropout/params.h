#pragma once

#include <cstdint>

#include "base/batch.h"
#include "base/dtype.h"
#include "base/workers.h"
#include "simd/dispatch.h"

namespace jax_cann {

// An entry of the batch is a row of `length` elements, with ceil(length / 8) bytes of mask.
// `rows_per_run` consecutive entries have one `keep`, and are contiguous in every array.
struct Dropout {
  int64_t length;
  int64_t rows_per_run;
  Elements x;
  BatchMap x_batch;
  // The probability of keeping. Infinity keeps everything unscaled, and NaN gives NaN.
  const float* keep;
  BatchMap keep_batch;
  uint8_t* mask;
  BatchMap mask_batch;
  Elements y;
};

// Where in which random stream a run starts.
struct DropoutDraw : Dropout {
  enum Word { kSeedHigh, kSeedLow, kOffsetHigh, kOffsetLow, kTotalRows, kWords };
  const uint32_t* stream;
  BatchMap stream_batch;
  const uint32_t* row_numbers;  // in the whole array, of which this may be a shard
  BatchMap row_numbers_batch;
};

JAX_CANN_KERNEL(dropout, dropout_draw, DropoutDraw)
JAX_CANN_KERNEL(dropout, dropout_apply, Dropout)

}  // namespace jax_cann
