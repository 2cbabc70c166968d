// One run of lanes as a vector of its own. It holds one quad or two.
#pragma once

#include "simd/shuffle.h"

namespace jax_cann::JAX_CANN_ISA {

using Run = Vector<float, kRunLanes>;
constexpr int kQuadsPerRun = kRunLanes / 4;

#if JAX_CANN_LANES == 4
// The quad at `source`, in each quad of the run.
JAX_CANN_INLINE Run repeat_quad(const float* source) { return load(source); }
// Quad q of the result is filled with values[q * stride].
JAX_CANN_INLINE Run splat_quads(const float* values, int64_t) { return splat(*values); }
#else
JAX_CANN_INLINE Run repeat_quad(const float* source) {
  return _mm256_broadcast_ps(reinterpret_cast<const __m128*>(source));
}
JAX_CANN_INLINE Run splat_quads(const float* values, int64_t stride) {
  return _mm256_blend_ps(_mm256_set1_ps(values[0]), _mm256_set1_ps(values[stride]), 0xf0);
}
#endif

#if JAX_CANN_LANES == 16
JAX_CANN_INLINE Run mul_add(Run a, Run b, Run c) { return _mm256_fmadd_ps(a, b, c); }
#endif

}  // namespace jax_cann::JAX_CANN_ISA
