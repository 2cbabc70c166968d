// scalar.h and quad_lanes.h say what each function does.
#pragma once

#include <immintrin.h>

#include "simd/types.h"

namespace jax_cann::JAX_CANN_ISA {

constexpr int kToNearest = _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC;

JAX_CANN_INLINE Floats mul_add(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }
// Of those in vector.h, GCC makes two instructions when `b` is a constant.
JAX_CANN_INLINE Floats min(Floats a, Floats b) { return _mm256_min_ps(a, b); }
JAX_CANN_INLINE Floats max(Floats a, Floats b) { return _mm256_max_ps(a, b); }
JAX_CANN_INLINE Floats round(Floats a) { return _mm256_round_ps(a, kToNearest); }
JAX_CANN_INLINE Ints round_to_index(Floats a) { return bits_as<Ints>(_mm256_cvtps_epi32(a)); }
JAX_CANN_INLINE Floats floor(Floats a) { return _mm256_floor_ps(a); }
JAX_CANN_INLINE uint32_t sign_bits(Ints a) { return _mm256_movemask_ps(bits_as<Floats>(a)); }

JAX_CANN_INLINE Floats select_negative(Floats sign, Floats a, Floats b) {
  // With the intrinsic, GCC compares `sign` with 0 first.
  Floats chosen;
  asm("vblendvps %3, %2, %1, %0" : "=x"(chosen) : "x"(b), "x"(a), "x"(sign));
  return chosen;
}

JAX_CANN_INLINE Floats permute(Floats a, Ints lanes) {
  return _mm256_permutevar8x32_ps(a, bits_as<__m256i>(lanes));
}

JAX_CANN_INLINE Floats in_register(Floats a) {
  asm("" : "+x"(a));
  return a;
}

JAX_CANN_INLINE void stream_bits(void* destination, Floats a) {
  _mm256_stream_ps(static_cast<float*>(destination), a);
}
JAX_CANN_INLINE void stream_bits(void* destination, Shorts a) {
  _mm_stream_si128(static_cast<__m128i*>(destination), bits_as<__m128i>(a));
}

JAX_CANN_INLINE Longs multiply_low(Longs a, uint32_t b) {
  return bits_as<Longs>(_mm256_mul_epu32(bits_as<__m256i>(a), bits_as<__m256i>(Longs{} + b)));
}

JAX_CANN_INLINE Words widen(Shorts a) {
  return bits_as<Words>(_mm256_cvtepu16_epi32(bits_as<__m128i>(a)));
}
JAX_CANN_INLINE Shorts narrow(Words a) {
  const __m256i wide = bits_as<__m256i>(a);
  return bits_as<Shorts>(
      _mm_packus_epi32(_mm256_castsi256_si128(wide), _mm256_extracti128_si256(wide, 1)));
}
JAX_CANN_INLINE Words widen(Bytes a) {
  return bits_as<Words>(_mm256_cvtepu8_epi32(_mm_loadl_epi64(reinterpret_cast<__m128i*>(&a))));
}
JAX_CANN_INLINE Bytes narrow_to_bytes(Words a) {
  const __m128i shorts = bits_as<__m128i>(narrow(a));
  return bits_as<Bytes>(_mm_cvtsi128_si64(_mm_packus_epi16(shorts, shorts)));
}
// The broadcast is part of the load, which leaves one operation.
JAX_CANN_INLINE Floats from_bfloat16(Shorts a) {
  const Words high_halves = Words{0, 1, 2, 3, 4, 5, 6, 7} * 0x02020000 + 0x01008080;
  return bits_as<Floats>(_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(bits_as<__m128i>(a)),
                                             bits_as<__m256i>(high_halves)));
}
JAX_CANN_INLINE Floats from_float16(Shorts a) { return _mm256_cvtph_ps(bits_as<__m128i>(a)); }
JAX_CANN_INLINE Shorts to_float16(Floats a) {
  return bits_as<Shorts>(_mm256_cvtps_ph(a, kToNearest));
}

// Single loads beat the gather instructions, which are microcoded on AMD and on Intel parts with
// the Downfall fix.
template <class At>
JAX_CANN_INLINE Floats join_words(At at) {
  const auto two = [&](int i) JAX_CANN_INLINE_LAMBDA {
    return _mm256_blend_ps(_mm256_set1_ps(read_as<float>(at(i))),
                           _mm256_set1_ps(read_as<float>(at(i + 1))), 0xaa);
  };
  return _mm256_blend_ps(_mm256_blend_ps(two(0), two(2), 0xcc),
                         _mm256_blend_ps(two(4), two(6), 0xcc), 0xf0);
}

template <class At>
JAX_CANN_INLINE Floats join_pairs(At at) {
  const auto two = [&](int i) JAX_CANN_INLINE_LAMBDA {
    return _mm_loadh_pi(_mm_castpd_ps(_mm_set_sd(read_as<double>(at(i)))),
                        reinterpret_cast<const __m64*>(at(i + 1)));
  };
  return _mm256_set_m128(two(2), two(0));
}

template <class At>
JAX_CANN_INLINE Floats join_quads(At at) {
  return _mm256_insertf128_ps(_mm256_castps128_ps256(read_as<__m128>(at(0))),
                              read_as<__m128>(at(1)), 1);
}

template <class At>
JAX_CANN_INLINE void split_quads(Floats a, At at) {
  write_as(at(0), _mm256_castps256_ps128(a));
  write_as(at(1), _mm256_extractf128_ps(a, 1));
}

}  // namespace jax_cann::JAX_CANN_ISA
