// The vector types of the instruction set being compiled. Operators and ?: work lane by lane.
#pragma once

#include <cstdint>
#include <cstring>

#if defined(JAX_CANN_SANITIZE) || defined(JAX_CANN_BUILD_QUICKLY)
// Instrumenting or optimising every inlined copy takes several times as long.
#define JAX_CANN_INLINE inline
#define JAX_CANN_INLINE_LAMBDA
#define JAX_CANN_UNROLL
#define JAX_CANN_UNROLL_SOME
#else
#define JAX_CANN_INLINE inline __attribute__((always_inline))
#define JAX_CANN_INLINE_LAMBDA __attribute__((always_inline))
// For loops over arrays of vectors, which stay in registers only if the loop is gone.
#define JAX_CANN_UNROLL _Pragma("GCC unroll 16")
// For loops whose bodies are long, where more would only add code.
#define JAX_CANN_UNROLL_SOME _Pragma("GCC unroll 4")
#endif

namespace jax_cann::JAX_CANN_ISA {

constexpr int kLanes = JAX_CANN_LANES;

template <class T, int kCount>
struct VectorOf {
  typedef T Type __attribute__((vector_size(sizeof(T) * kCount)));
};
template <class T, int kCount = kLanes>
using Vector = typename VectorOf<T, kCount>::Type;

using Floats = Vector<float>;
using Ints = Vector<int32_t>;
using Words = Vector<uint32_t>;
using Longs = Vector<uint64_t, kLanes / 2>;
using Shorts = Vector<uint16_t>;
using Bytes = Vector<uint8_t>;
// The result of a comparison: all ones or all zeros in each lane.
using Mask = Ints;

template <class T>
JAX_CANN_INLINE T read_as(const void* source) {
  T value;
  std::memcpy(&value, source, sizeof value);
  return value;
}

template <class T>
JAX_CANN_INLINE void write_as(void* destination, T value) {
  std::memcpy(destination, &value, sizeof value);
}

template <class To, class From>
JAX_CANN_INLINE To bits_as(From value) {
  static_assert(sizeof(To) == sizeof(From));
  return read_as<To>(&value);
}

}  // namespace jax_cann::JAX_CANN_ISA
