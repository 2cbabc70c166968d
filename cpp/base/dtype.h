// The types that kernels read and write. All arithmetic is float32.
#pragma once

#include <cstdint>
#include <cstring>

namespace jax_cann {

// Only sampled images and their values may be integers.
enum class DType { kFloat32, kFloat16, kBFloat16, kUInt8, kUInt16, kInt16 };

enum class Float16 : uint16_t {};
enum class BFloat16 : uint16_t {};

constexpr int64_t size_of(DType dtype) {
  return dtype == DType::kFloat32 ? 4 : dtype == DType::kUInt8 ? 1 : 2;
}
constexpr bool is_integer(DType dtype) { return dtype >= DType::kUInt8; }

// Elements whose type is known only at run time.
struct Elements {
  void* data;
  DType dtype;

  constexpr Elements operator+(int64_t count) const {
    return {static_cast<char*>(data) + count * size_of(dtype), dtype};
  }
};

// Of floats, for code that has no vectors.
inline float value_at(Elements array, int64_t index) {
  if (array.dtype == DType::kFloat32) return static_cast<const float*>(array.data)[index];
  const uint32_t half = static_cast<const uint16_t*>(array.data)[index], magnitude = half & 0x7fff;
  if (array.dtype == DType::kFloat16 && magnitude < 0x400)
    return (half >> 15 ? -0x1p-24f : 0x1p-24f) * magnitude;
  const uint32_t exponent_shift = magnitude < 0x7c00 ? 127 - 15 : 255 - 31;
  const uint32_t bits = array.dtype == DType::kBFloat16
                            ? half << 16
                            : (half >> 15 << 31) | ((magnitude << 13) + (exponent_shift << 23));
  float value;
  std::memcpy(&value, &bits, sizeof value);
  return value;
}

// Each type is another copy of the loop, so only those that can meet integers are built for them.
enum class Types { kFloats, kPixels };

// Calls `body` with a typed pointer to the elements.
template <Types kTypes = Types::kFloats, class Body>
inline void with_type(Elements elements, Body&& body) {
  if (elements.dtype == DType::kFloat32) return body(static_cast<float*>(elements.data));
  if (elements.dtype == DType::kFloat16) return body(static_cast<Float16*>(elements.data));
  if (elements.dtype == DType::kBFloat16) return body(static_cast<BFloat16*>(elements.data));
  if constexpr (kTypes == Types::kPixels) {
    if (elements.dtype == DType::kUInt8) return body(static_cast<uint8_t*>(elements.data));
    if (elements.dtype == DType::kUInt16) return body(static_cast<uint16_t*>(elements.data));
    if (elements.dtype == DType::kInt16) return body(static_cast<int16_t*>(elements.data));
  }
}

}  // namespace jax_cann
