// scalar.h and quad_lanes.h say what each function does.
#pragma once

#if defined(JAX_CANN_EMULATE_AVX512)
#include "emulated_avx512.h"
#else
// GCC 12 warns of the deliberately undefined vectors in its own header.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#if !defined(__clang__)
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <immintrin.h>
#pragma GCC diagnostic pop
#endif

#include "simd/types.h"

namespace jax_cann::JAX_CANN_ISA {

constexpr int kToNearest = _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC;
constexpr int kDownward = _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC;

JAX_CANN_INLINE Floats mul_add(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }
JAX_CANN_INLINE Floats min(Floats a, Floats b) { return _mm512_min_ps(a, b); }
JAX_CANN_INLINE Floats max(Floats a, Floats b) { return _mm512_max_ps(a, b); }
JAX_CANN_INLINE Floats round(Floats a) { return _mm512_roundscale_ps(a, kToNearest); }
JAX_CANN_INLINE Ints round_to_index(Floats a) { return bits_as<Ints>(_mm512_cvtps_epi32(a)); }
JAX_CANN_INLINE Floats floor(Floats a) { return _mm512_roundscale_ps(a, kDownward); }
JAX_CANN_INLINE uint32_t sign_bits(Ints a) { return _mm512_movepi32_mask(bits_as<__m512i>(a)); }

JAX_CANN_INLINE Floats select_negative(Floats sign, Floats a, Floats b) {
  return bits_as<Ints>(sign) < 0 ? a : b;
}

JAX_CANN_INLINE Floats in_register(Floats a) {
#if !defined(JAX_CANN_EMULATE_AVX512)
  asm("" : "+v"(a));
#endif
  return a;
}

JAX_CANN_INLINE Floats permute(Floats a, Ints lanes) {
  return _mm512_permutexvar_ps(bits_as<__m512i>(lanes), a);
}

JAX_CANN_INLINE Floats pick(Floats a, Floats b, Ints lanes) {
  return _mm512_permutex2var_ps(a, bits_as<__m512i>(lanes), b);
}

JAX_CANN_INLINE Floats pick_bfloat16(Floats a, Floats b, Ints places) {
  return bits_as<Floats>(_mm512_maskz_permutex2var_epi16(
      0xaaaaaaaa, bits_as<__m512i>(a), bits_as<__m512i>(places), bits_as<__m512i>(b)));
}

// In place of those in vector.h. The sanitizers cannot see into a masked access.
#if !defined(JAX_CANN_EMULATE_AVX512) && !defined(JAX_CANN_SANITIZE)
JAX_CANN_INLINE __mmask16 first_lanes(int64_t count) { return count > 0 ? (1 << count) - 1 : 0; }
JAX_CANN_INLINE void read_first(const void* source, int64_t count, Ints& bits) {
  bits = bits_as<Ints>(_mm512_maskz_loadu_epi32(first_lanes(count), source));
}
JAX_CANN_INLINE void read_first(const void* source, int64_t count, Shorts& bits) {
  bits = bits_as<Shorts>(_mm256_maskz_loadu_epi16(first_lanes(count), source));
}
JAX_CANN_INLINE void write_first(void* destination, int64_t count, Ints bits) {
  _mm512_mask_storeu_epi32(destination, first_lanes(count), bits_as<__m512i>(bits));
}
JAX_CANN_INLINE void write_first(void* destination, int64_t count, Shorts bits) {
  _mm256_mask_storeu_epi16(destination, first_lanes(count), bits_as<__m256i>(bits));
}
#endif

JAX_CANN_INLINE void stream_bits(void* destination, Floats a) {
  _mm512_stream_ps(static_cast<float*>(destination), a);
}
JAX_CANN_INLINE void stream_bits(void* destination, Shorts a) {
  _mm256_stream_si256(static_cast<__m256i*>(destination), bits_as<__m256i>(a));
}

JAX_CANN_INLINE Longs multiply_low(Longs a, uint32_t b) {
  return bits_as<Longs>(_mm512_mul_epu32(bits_as<__m512i>(a), bits_as<__m512i>(Longs{} + b)));
}

JAX_CANN_INLINE Words widen(Shorts a) {
  return bits_as<Words>(_mm512_cvtepu16_epi32(bits_as<__m256i>(a)));
}
JAX_CANN_INLINE Shorts narrow(Words a) { return __builtin_convertvector(a, Shorts); }
JAX_CANN_INLINE Words widen(Bytes a) {
  return widen(bits_as<Shorts>(_mm256_cvtepu8_epi16(bits_as<__m128i>(a))));
}
JAX_CANN_INLINE Bytes narrow_to_bytes(Words a) { return __builtin_convertvector(a, Bytes); }
JAX_CANN_INLINE Floats from_bfloat16(Shorts a) { return bits_as<Floats>(widen(a) << 16); }
JAX_CANN_INLINE Floats from_float16(Shorts a) { return _mm512_cvtph_ps(bits_as<__m256i>(a)); }
JAX_CANN_INLINE Shorts to_float16(Floats a) {
  return bits_as<Shorts>(_mm512_cvtps_ph(a, kToNearest));
}

// Masked broadcasts rather than gather instructions, for the reason given in avx2.h.
template <class At>
JAX_CANN_INLINE Floats join_words(At at) {
  const auto four = [&](int first) JAX_CANN_INLINE_LAMBDA {
    __m512 joined = _mm512_set1_ps(read_as<float>(at(first)));
    JAX_CANN_UNROLL
    for (int i = 1; i < 4; ++i) {
      joined =
          _mm512_mask_mov_ps(joined, 0x1111 << i, _mm512_set1_ps(read_as<float>(at(first + i))));
    }
    return joined;
  };
  return _mm512_mask_mov_ps(_mm512_mask_mov_ps(four(0), 0xf0f0, four(4)), 0xff00,
                            _mm512_mask_mov_ps(four(8), 0xf0f0, four(12)));
}

template <class At>
JAX_CANN_INLINE Floats join_pairs(At at) {
  const auto four = [&](int first) JAX_CANN_INLINE_LAMBDA {
    __m512d joined = _mm512_set1_pd(read_as<double>(at(first)));
    JAX_CANN_UNROLL
    for (int i = 1; i < 4; ++i) {
      joined =
          _mm512_mask_mov_pd(joined, 0x11 << i, _mm512_set1_pd(read_as<double>(at(first + i))));
    }
    return joined;
  };
  return _mm512_castpd_ps(_mm512_mask_mov_pd(four(0), 0xf0, four(4)));
}

template <class At>
JAX_CANN_INLINE Floats join_quads(At at) {
  __m512 joined = _mm512_castps128_ps512(read_as<__m128>(at(0)));
  joined = _mm512_insertf32x4(joined, read_as<__m128>(at(1)), 1);
  joined = _mm512_insertf32x4(joined, read_as<__m128>(at(2)), 2);
  return _mm512_insertf32x4(joined, read_as<__m128>(at(3)), 3);
}

// The two halves of a vector of floats, or of half types.
JAX_CANN_INLINE Floats join_halves(Vector<float, 8> low, Vector<float, 8> high) {
  return _mm512_insertf32x8(_mm512_castps256_ps512(low), high, 1);
}
JAX_CANN_INLINE Shorts join_halves(Vector<uint16_t, 8> low, Vector<uint16_t, 8> high) {
  return bits_as<Shorts>(_mm256_set_m128i(bits_as<__m128i>(high), bits_as<__m128i>(low)));
}

// pairs[row][k][lane] = rows[row][offsets[lane] + k]. Sixteen offsets do not fit the registers, so
// each serves every row at once. Half vectors load at twice the rate of whole ones.
template <int kRows>
JAX_CANN_INLINE void gather_pairs_of_rows(const float* const (&rows)[kRows],
                                          const uint32_t* offsets, Floats (&pairs)[kRows][2]) {
  // Or the compiler reads the offsets ahead of the caller's loop, and spills them.
  asm volatile("" : "+r"(offsets));
  __m256d parts[kRows][4];
  JAX_CANN_UNROLL
  for (int lane = 0; lane < kLanes; ++lane) {
    const int place = lane % 8 / 4 * 2 + lane % 2;
    const uint64_t offset = offsets[lane];
    JAX_CANN_UNROLL
    for (int row = 0; row < kRows; ++row) {
      __m256d& part = parts[row][lane / 8 * 2 + lane / 2 % 2];
      const __m256d pair = _mm256_set1_pd(read_as<double>(rows[row] + offset));
      part = place == 0 ? pair : _mm256_mask_mov_pd(part, 1 << place, pair);
      // Keeps the loads in this order.
      asm volatile("" : "+v"(part));
    }
  }
  JAX_CANN_UNROLL
  for (int row = 0; row < kRows; ++row) {
    const auto joined = [&](int i) JAX_CANN_INLINE_LAMBDA {
      return join_halves(_mm256_castpd_ps(parts[row][i]), _mm256_castpd_ps(parts[row][i + 2]));
    };
    pairs[row][0] = _mm512_shuffle_ps(joined(0), joined(1), 0x88);
    pairs[row][1] = _mm512_shuffle_ps(joined(0), joined(1), 0xdd);
  }
}

template <class At>
JAX_CANN_INLINE void split_quads(Floats a, At at) {
  write_as(at(0), _mm512_castps512_ps128(a));
  write_as(at(1), _mm512_extractf32x4_ps(a, 1));
  write_as(at(2), _mm512_extractf32x4_ps(a, 2));
  write_as(at(3), _mm512_extractf32x4_ps(a, 3));
}

}  // namespace jax_cann::JAX_CANN_ISA
