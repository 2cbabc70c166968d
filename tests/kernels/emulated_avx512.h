// The AVX-512 intrinsics that we use, for CPUs with AVX2 only. SIMDe has all but five.
#pragma once

#define SIMDE_ENABLE_NATIVE_ALIASES
#include <immintrin.h>
#include <simde/x86/avx512.h>

#include <cstring>

template <class Whole, class Half>
inline Whole from_halves(Half low, Half high) {
  const Half halves[2] = {low, high};
  Whole whole;
  std::memcpy(&whole, halves, sizeof whole);
  return whole;
}

template <class Half, class Whole>
inline Half half_of(Whole whole, int index) {
  Half half;
  std::memcpy(&half, reinterpret_cast<const char*>(&whole) + index * sizeof half, sizeof half);
  return half;
}

#undef _mm512_cvtepu16_epi32
#undef _mm512_stream_ps
#undef _mm512_cvtph_ps
#undef _mm512_cvtps_ph
#undef _mm512_cvtps_epi32
#define _mm512_cvtepu16_epi32(a)                                      \
  from_halves<__m512i>(_mm256_cvtepu16_epi32(half_of<__m128i>(a, 0)), \
                       _mm256_cvtepu16_epi32(half_of<__m128i>(a, 1)))
#define _mm512_stream_ps _mm512_store_ps
#define _mm512_cvtph_ps(a)                                                          \
  _mm512_castsi512_ps(from_halves<__m512i>(_mm256_cvtph_ps(half_of<__m128i>(a, 0)), \
                                           _mm256_cvtph_ps(half_of<__m128i>(a, 1))))
#define _mm512_cvtps_ph(a, mode)                                     \
  from_halves<__m256i>(_mm256_cvtps_ph(half_of<__m256>(a, 0), mode), \
                       _mm256_cvtps_ph(half_of<__m256>(a, 1), mode))
#define _mm512_cvtps_epi32(a)                                     \
  from_halves<__m512i>(_mm256_cvtps_epi32(half_of<__m256>(a, 0)), \
                       _mm256_cvtps_epi32(half_of<__m256>(a, 1)))
