// The half types and integers, converted in plain arithmetic.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "base/dtype.h"

namespace jax_cann::halves {

inline uint32_t bits_of(float a) {
  uint32_t bits;
  std::memcpy(&bits, &a, sizeof bits);
  return bits;
}

inline float widen(BFloat16 a) {
  const uint32_t bits = static_cast<uint32_t>(a) << 16;
  float value;
  std::memcpy(&value, &bits, sizeof value);
  return value;
}

inline float widen(Float16 a) {
  const int bits = static_cast<int>(a), exponent = bits >> 10 & 31, fraction = bits & 1023;
  const float magnitude =
      exponent == 31 ? (fraction ? NAN : INFINITY)
                     : std::ldexp(fraction + (exponent ? 1024 : 0), std::max(exponent, 1) - 25);
  return bits >> 15 ? -magnitude : magnitude;
}

// To the nearest, ties to even.
inline void round_into(BFloat16& to, float a) {
  const uint32_t bits = bits_of(a);
  to = static_cast<BFloat16>(a != a ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

inline void round_into(Float16& to, float a) {
  int bits = a != a ? 0x7fff : 0x7c00;
  if (const float magnitude = std::abs(a); magnitude < 65520) {
    const int exponent = std::ilogb(std::max(magnitude, 0x1p-14f));
    bits = (exponent + 14) * 1024 +
           static_cast<int>(std::nearbyint(std::ldexp(magnitude, 10 - exponent)));
  }
  to = static_cast<Float16>(std::signbit(a) << 15 | bits);
}

template <class T>
void saturate_into(T& to, float a) {
  using Limits = std::numeric_limits<T>;
  to = static_cast<T>(std::clamp<float>(std::nearbyint(a), Limits::min(), Limits::max()));
}

inline float value_at(Elements array, int64_t index) {
  if (array.dtype == DType::kUInt8) return static_cast<const uint8_t*>(array.data)[index];
  if (array.dtype == DType::kUInt16) return static_cast<const uint16_t*>(array.data)[index];
  if (array.dtype == DType::kInt16) return static_cast<const int16_t*>(array.data)[index];
  if (array.dtype == DType::kFloat16) return widen(static_cast<const Float16*>(array.data)[index]);
  if (array.dtype == DType::kBFloat16)
    return widen(static_cast<const BFloat16*>(array.data)[index]);
  return static_cast<const float*>(array.data)[index];
}

inline void set_value(Elements array, int64_t index, float value) {
  if (array.dtype == DType::kUInt8)
    return saturate_into(static_cast<uint8_t*>(array.data)[index], value);
  if (array.dtype == DType::kUInt16)
    return saturate_into(static_cast<uint16_t*>(array.data)[index], value);
  if (array.dtype == DType::kInt16)
    return saturate_into(static_cast<int16_t*>(array.data)[index], value);
  if (array.dtype == DType::kFloat16)
    return round_into(static_cast<Float16*>(array.data)[index], value);
  if (array.dtype == DType::kBFloat16)
    return round_into(static_cast<BFloat16*>(array.data)[index], value);
  static_cast<float*>(array.data)[index] = value;
}

}  // namespace jax_cann::halves
