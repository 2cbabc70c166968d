// One axis of an image, and how coordinates map onto it.
#pragma once

#include <cstdint>

namespace jax_cann {

enum class Padding { kZeros, kBorder, kReflection, kWrap };

// The largest float that fits an int32.
constexpr float kLargestIndex = 2147483520.0f;
// No tap of this position is in the image.
constexpr float kOutside = -4;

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

}  // namespace jax_cann
