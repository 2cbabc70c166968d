// Loads, their widening to float32, and stores that round.
#pragma once

#include <type_traits>

#include "cuda/device.h"

namespace jax_cann::cuda {

// Stands for a type that is looked up at each access, which keeps rare calls to one kernel.
struct AnyFloat {};

JAX_CANN_DEVICE float widen(float a) { return a; }
JAX_CANN_DEVICE void round_into(float& to, float a) { to = a; }

template <class T, int kPack>
using Stored = Pack<std::conditional_t<std::is_same_v<T, AnyFloat>, float, T>, kPack>;

template <class T, int kPack>
JAX_CANN_DEVICE Values<kPack> widen(Pack<T, kPack> pack) {
  Values<kPack> values;
  JAX_CANN_UNROLL_ALL
  for (int i = 0; i < kPack; ++i) values.at[i] = widen(pack.at[i]);
  return values;
}

// A pack of more than one must be aligned to its size.
template <class T, int kPack>
JAX_CANN_DEVICE Stored<T, kPack> load(Elements array, int64_t index = 0) {
  if constexpr (std::is_same_v<T, AnyFloat>) {
    if (array.dtype == DType::kFloat32) return load<float, kPack>(array, index);
    const Values<kPack> values = array.dtype == DType::kFloat16
                                     ? widen(load<Float16, kPack>(array, index))
                                     : widen(load<BFloat16, kPack>(array, index));
    Pack<float, kPack> pack;
    JAX_CANN_UNROLL_ALL
    for (int i = 0; i < kPack; ++i) pack.at[i] = values.at[i];
    return pack;
  } else {
    return read(reinterpret_cast<const Pack<T, kPack>*>(static_cast<const T*>(array.data) + index));
  }
}

template <class T, int kPack>
JAX_CANN_DEVICE void store(Elements array, int64_t index, Values<kPack> values) {
  if constexpr (std::is_same_v<T, AnyFloat>) {
    array.dtype == DType::kFloat32   ? store<float>(array, index, values)
    : array.dtype == DType::kFloat16 ? store<Float16>(array, index, values)
                                     : store<BFloat16>(array, index, values);
  } else {
    Pack<T, kPack> pack;
    JAX_CANN_UNROLL_ALL
    for (int i = 0; i < kPack; ++i) round_into(pack.at[i], values.at[i]);
    write(reinterpret_cast<Pack<T, kPack>*>(static_cast<T*>(array.data) + index), pack);
  }
}

// Elements that lie `stride` apart, which are a pack if that is 1.
template <class T, int kPack>
JAX_CANN_DEVICE Stored<T, kPack> load_apart(Elements array, int64_t index, int64_t stride) {
  if constexpr (kPack > 1) {
    if (stride == 1) return load<T, kPack>(array, index);
  }
  Stored<T, kPack> pack;
  JAX_CANN_UNROLL_ALL
  for (int i = 0; i < kPack; ++i) pack.at[i] = load<T, 1>(array, index + i * stride).at[0];
  return pack;
}

template <class T, int kPack>
JAX_CANN_DEVICE void store_apart(Elements array, int64_t index, int64_t stride,
                                 Values<kPack> values) {
  if constexpr (kPack > 1) {
    if (stride == 1) return store<T>(array, index, values);
  }
  JAX_CANN_UNROLL_ALL
  for (int i = 0; i < kPack; ++i) store<T, 1>(array, index + i * stride, {values.at[i]});
}

// The most that one instruction moves.
constexpr int kPackBytes = 16;

JAX_CANN_DEVICE bool starts_a_pack(const void* data) {
  return reinterpret_cast<uintptr_t>(data) % kPackBytes == 0;
}

// Whether each row of `channels` elements is whole, aligned packs.
inline bool has_packs(Elements rows, int64_t channels, int64_t pack) {
  return channels % pack == 0 && reinterpret_cast<uintptr_t>(rows.data) % kPackBytes == 0;
}

// Clears a result that atomics will add to.
inline void start_sums(const Stream& stream, Elements sums, int64_t count) {
  if (sums.dtype != DType::kFloat32)
    throw std::invalid_argument("on a GPU this gradient must be float32");
  clear(stream, sums.data, count * sizeof(float));
}

}  // namespace jax_cann::cuda
