// One axis of the image, and how coordinates map onto it.
#pragma once

#include <cmath>

#include "ops/grid_sample/params.h"

namespace jax_cann {

// The largest float that fits an int32.
constexpr float kLargestIndex = 2147483520.0f;

// Along an axis of boxes, a float must hold each pixel's position.
constexpr int32_t kLargestBoxedSize = 1 << 24;

struct Axis {
  int32_t size;
  int32_t stride;
  // pixel = (coordinate + offset) * scale - shift
  float offset;
  float scale;
  float shift;
  // The last pixel, rounded up where a float cannot hold it.
  float last;
  // The same, or less, where a float cannot hold the pixels next to it.
  float exact_last;
  // Where the last pair of neighbours starts.
  float last_pair;
  Padding padding;
  bool align_corners;
  bool normalized;
};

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
