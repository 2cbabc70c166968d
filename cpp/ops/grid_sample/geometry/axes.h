// The axes of a call's image.
#pragma once

#include <cmath>

#include "ops/grid_sample/params.h"

namespace jax_cann {

// Along an axis of boxes, a float must hold each pixel's position.
constexpr int32_t kLargestBoxedSize = 1 << 24;

// `gap` is how many unused pixels follow each line.
inline Axis axis_of(const GridSample& params, int index, int32_t gap = 0) {
  const int32_t size = params.sizes[index];
  int32_t stride = 1;
  for (int inner = 0; inner < index; ++inner)
    stride *= params.sizes[inner] + (inner == 0 ? gap : 0);
  float last = static_cast<float>(size - 1);
  if (static_cast<int64_t>(last) < size - 1) last = std::nextafter(last, INFINITY);
  return {size,
          stride,
          params.normalized ? 1.0f : 0.0f,
          params.normalized ? static_cast<float>(size - params.align_corners) / 2 : 1.0f,
          params.normalized && !params.align_corners ? 0.5f : 0.0f,
          last < kLargestIndex ? last : kLargestIndex,
          static_cast<float>(least(size - 1, 1 << 24)),
          static_cast<float>(most(size - 2, 0)),
          params.padding,
          params.align_corners,
          params.normalized};
}

}  // namespace jax_cann
