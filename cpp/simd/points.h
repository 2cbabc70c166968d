// Points in space, one in each lane.
#pragma once

#include <cmath>

#include "simd/shuffle.h"

namespace jax_cann::JAX_CANN_ISA {

using Points = Floats[3];

inline bool is_finite_point(const float* xyz) {
  return std::isfinite(xyz[0]) && std::isfinite(xyz[1]) && std::isfinite(xyz[2]);
}

// Calls `body(index, point)`.
template <class Body>
void for_each_finite(const float* xyz, int64_t count, Body body) {
  for (int64_t index = 0; index < count; ++index, xyz += 3) {
    if (is_finite_point(xyz)) body(index, xyz);
  }
}

// From (x, y, z) triples. Lanes past `count` are NaN.
JAX_CANN_INLINE void load_points(const float* xyz, int64_t count, Points& points) {
  if (__builtin_expect(count >= kLanes, true)) return load_unzipped(xyz, points);
  float padded[3 * kLanes];
  for (int64_t i = 0; i < 3 * kLanes; ++i) padded[i] = i < 3 * count ? xyz[i] : __builtin_nanf("");
  load_unzipped(padded, points);
}

// From one array for each axis, `stride` floats apart.
JAX_CANN_INLINE void load_axes(const float* axes, int64_t stride, Points& points) {
  JAX_CANN_UNROLL
  for (int axis = 0; axis < 3; ++axis) points[axis] = load(axes + axis * stride);
}

// Unfused and in this order, as in pure JAX.
JAX_CANN_INLINE Floats squared_distance(const Points& a, const Points& b) {
  const Floats dx = a[0] - b[0], dy = a[1] - b[1], dz = a[2] - b[2];
  return (dx * dx + dy * dy) + dz * dz;
}

}  // namespace jax_cann::JAX_CANN_ISA
