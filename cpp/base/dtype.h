// The floating types that kernels read and write. All arithmetic is float32.
#pragma once

#include <cstdint>

namespace jax_cann {

enum class DType { kFloat32, kFloat16, kBFloat16 };

enum class Float16 : uint16_t {};
enum class BFloat16 : uint16_t {};

constexpr int64_t size_of(DType dtype) { return dtype == DType::kFloat32 ? 4 : 2; }

// Elements whose type is known only at run time.
struct Elements {
  void* data;
  DType dtype;

  constexpr Elements operator+(int64_t count) const {
    return {static_cast<char*>(data) + count * size_of(dtype), dtype};
  }
};

// Calls `body` with a typed pointer to the elements.
template <class Body>
inline void with_type(Elements elements, Body&& body) {
  switch (elements.dtype) {
    case DType::kFloat32:
      return body(static_cast<float*>(elements.data));
    case DType::kFloat16:
      return body(static_cast<Float16*>(elements.data));
    case DType::kBFloat16:
      return body(static_cast<BFloat16*>(elements.data));
  }
}

}  // namespace jax_cann
