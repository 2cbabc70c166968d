#pragma once

#include <cstdint>

#include "base/batch.h"
#include "base/workers.h"
#include "simd/dispatch.h"

namespace jax_cann {

struct Nms {
  int64_t count;  // below 2^31
  int64_t most_kept;

  const float* boxes;
  BatchMap boxes_batch;
  const float* scores;
  BatchMap scores_batch;
  const int32_t* classes;
  BatchMap classes_batch;
  const float* threshold;
  BatchMap threshold_batch;
  int32_t* indices;  // one slice for every entry of the batch
};

JAX_CANN_KERNEL(nms, nms, Nms)

}  // namespace jax_cann
