#pragma once

#include <cstdint>

#include "base/batch.h"
#include "base/dtype.h"
#include "base/workers.h"
#include "simd/dispatch.h"

namespace jax_cann {

// A window lies at an integer corner of an image. Forward, each window copies from its image; the
// gradient of an image is the sum of its windows. Both fill with zeros where the other ends.
struct Glimpse {
  struct Side {
    Elements data;
    BatchMap batch;
    int64_t height;
    int64_t width;
  };
  Side from;
  Side to;
  int64_t channels;
  const int32_t* corners;  // (y, x)
  BatchMap corners_batch;
  // to[y][x] takes from[y + sign * corner y][x + sign * corner x].
  int sign;
};

JAX_CANN_KERNEL(extract_glimpse, glimpse, Glimpse)

}  // namespace jax_cann
