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

  // A row's samples fill the lanes, or its channels if the samples are few. With one channel, a
  // vector runs on into the next row.
  Lanes lanes() const {
    const int64_t count = samples > 4 ? samples : channels;
    const bool saves_a_quarter = 4 * round_up(count, 8) <= 3 * round_up(count, 16);
    return channels > 1 && saves_a_quarter ? Lanes::kUpToEight : Lanes::kMost;
  }
};

JAX_CANN_KERNEL(stack_group_points, stack_group_points_forward, StackGroupPoints)
JAX_CANN_KERNEL(stack_group_points, stack_group_points_grad, StackGroupPoints)

}  // namespace jax_cann
