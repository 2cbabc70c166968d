// The last resort: four lanes in plain C++. Every other instruction set's header defines these
// same functions.
#pragma once

#include "simd/quad_lanes.h"
#include "simd/types.h"

namespace jax_cann::JAX_CANN_ISA {

// a * b + c, fused where the instruction set can.
JAX_CANN_INLINE Floats mul_add(Floats a, Floats b, Floats c) { return a * b + c; }

// To the nearest integer, ties to even.
JAX_CANN_INLINE Floats round(Floats a) {
  const Floats no_fraction = Floats{} + 0x1p23f;
  const Floats shift = a < 0 ? -no_fraction : no_fraction;
  return ((a < no_fraction) & (a > -no_fraction)) ? (a + shift) - shift : a;
}

// The same as an int32. NaN and what does not fit become negative, or INT32_MAX: never an index.
JAX_CANN_INLINE Ints round_to_index(Floats a) {
  return __builtin_convertvector(((a > -1) & (a < 0x1p31f)) ? round(a) : Floats{} - 1, Ints);
}

JAX_CANN_INLINE Floats floor(Floats a) {
  const Floats nearest = round(a);
  return nearest > a ? nearest - 1 : nearest;
}

// Bit i is set where lane i is negative.
JAX_CANN_INLINE uint32_t sign_bits(Ints a) {
  return (a[0] < 0) | (a[1] < 0) << 1 | (a[2] < 0) << 2 | (a[3] < 0) << 3;
}

// `a` where `sign` has its sign bit set, and `b` elsewhere.
JAX_CANN_INLINE Floats select_negative(Floats sign, Floats a, Floats b) {
  return bits_as<Ints>(sign) < 0 ? a : b;
}

// Lane i of the result is a[lanes[i]]. Each of `lanes` must be a lane's number.
JAX_CANN_INLINE Floats permute(Floats a, Ints lanes) {
  return Floats{a[lanes[0]], a[lanes[1]], a[lanes[2]], a[lanes[3]]};
}

// Keeps the compiler from repeating an unaligned load at each use of its value.
JAX_CANN_INLINE Floats in_register(Floats a) { return a; }

// Stores that may bypass the caches. `destination` is aligned like the vector.
JAX_CANN_INLINE void stream_bits(void* destination, Floats a) { write_as(destination, a); }
JAX_CANN_INLINE void stream_bits(void* destination, Shorts a) { write_as(destination, a); }

// The full product of each lane's low 32 bits.
JAX_CANN_INLINE Longs multiply_low(Longs a, uint32_t b) { return (a & 0xffffffff) * b; }

JAX_CANN_INLINE Words widen(Shorts a) { return __builtin_convertvector(a, Words); }
// Every lane must be below 2^16.
JAX_CANN_INLINE Shorts narrow(Words a) { return __builtin_convertvector(a, Shorts); }

JAX_CANN_INLINE Words widen(Bytes a) { return __builtin_convertvector(a, Words); }
// Every lane must be below 2^8.
JAX_CANN_INLINE Bytes narrow_to_bytes(Words a) { return __builtin_convertvector(a, Bytes); }

JAX_CANN_INLINE Floats from_bfloat16(Shorts a) { return bits_as<Floats>(widen(a) << 16); }

// Neither conversion forms a float32 denormal that matters, since those are flushed.
JAX_CANN_INLINE Floats from_float16(Shorts half) {
  const Words bits = widen(half), magnitude = bits & 0x7fff;
  const Words denormal = bits_as<Words>(bits_as<Floats>(magnitude | 0x3f000000) - 0.5f);
  const Words normal = (magnitude << 13) + ((127 - 15) << 23);
  const Words wide = magnitude < 0x400    ? denormal
                     : magnitude < 0x7c00 ? normal
                                          : normal | 255 << 23;
  return bits_as<Floats>(wide | (bits & 0x8000) << 16);
}

JAX_CANN_INLINE Shorts to_float16(Floats a) {
  const Words bits = bits_as<Words>(a), magnitude = bits & 0x7fffffff;
  // Floats next to 0.5 are as far apart as float16 denormals, so the addition does the rounding.
  const Words denormal = bits_as<Words>(bits_as<Floats>(magnitude) + 0.5f) & 0x7ff;
  const Words normal = (magnitude - ((127 - 15) << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13;
  const Words special = magnitude > 0x7f800000 ? Words{} + 0x7e00 : Words{} + 0x7c00;
  const Words half = magnitude < 0x38800000 ? denormal : magnitude < 0x47800000 ? normal : special;
  return narrow(half | (bits >> 16 & 0x8000));
}

}  // namespace jax_cann::JAX_CANN_ISA
