#pragma once

#include <cstdint>
#include <vector>

#include "base/batch.h"
#include "base/dtype.h"
#include "base/workers.h"
#include "simd/dispatch.h"

namespace jax_cann {

// One call of any of the three kernels of deformable attention.
struct Attention {
  struct Level {
    int32_t height;
    int32_t width;
    int32_t first_pixel;
  };

  std::vector<Level> levels;
  int64_t pixels;  // of all levels. Times the heads, below 2^31.
  int64_t heads;
  int64_t depth;
  int64_t queries;
  int64_t points;  // on each level

  Elements value;  // or its gradient, in float32
  BatchMap value_batch;
  const float* locations;
  BatchMap locations_batch;
  const float* weights;
  BatchMap weights_batch;
  Elements y;  // or its gradient. In the dtype of the value.
  BatchMap y_batch;
  // One slice for every entry of the batch.
  float* location_gradient = nullptr;
  float* weight_gradient = nullptr;

  int64_t head_points() const { return static_cast<int64_t>(levels.size()) * points; }
  int64_t query_points() const { return heads * head_points(); }
  int64_t value_size() const { return pixels * heads * depth; }
};

JAX_CANN_KERNEL(attention, attention_forward, Attention)
JAX_CANN_KERNEL(attention, attention_grad_value, Attention)
JAX_CANN_KERNEL(attention, attention_grad_points, Attention)

}  // namespace jax_cann
