// Lane-wise arithmetic, loads and stores, written once for every instruction set.
#pragma once

#include <limits>
#include <type_traits>

#include "base/dtype.h"
#include "base/integers.h"
#include "base/memory.h"
#include "simd/types.h"

#include JAX_CANN_ISA_HEADER

namespace jax_cann::JAX_CANN_ISA {

constexpr uint32_t kAllLanes = (uint32_t{1} << kLanes) - 1;

// Subtracting zero, unlike adding it, keeps the sign of -0.
JAX_CANN_INLINE Floats splat(float value) { return value - Floats{}; }
JAX_CANN_INLINE Ints splat(int32_t value) { return value + Ints{}; }

JAX_CANN_INLINE Ints lane_numbers() {
  constexpr int32_t kNumbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return read_as<Ints>(kNumbers);
}

// Both give `b` where `a` is NaN.
template <class V>
JAX_CANN_INLINE V min(V a, V b) {
  return a < b ? a : b;
}
template <class V>
JAX_CANN_INLINE V max(V a, V b) {
  return a > b ? a : b;
}
// NaN becomes `low`.
template <class V>
JAX_CANN_INLINE V clamp(V a, V low, V high) {
  return min(max(a, low), high);
}

JAX_CANN_INLINE Floats keep_where(Mask mask, Floats a) {
  return bits_as<Floats>(bits_as<Ints>(a) & mask);
}
JAX_CANN_INLINE Floats abs(Floats a) { return keep_where(splat(INT32_MAX), a); }
JAX_CANN_INLINE Floats flip_where_negative(Floats sign, Floats a) {
  return bits_as<Floats>(bits_as<Ints>(a) ^ (bits_as<Ints>(sign) & INT32_MIN));
}
JAX_CANN_INLINE Mask is_finite(Floats a) { return abs(a) < __builtin_inff(); }
JAX_CANN_INLINE bool all(Mask mask) { return sign_bits(mask) == kAllLanes; }
JAX_CANN_INLINE bool has_nan(Floats a) { return !all(a == a); }
// Where 0 <= a < limit.
JAX_CANN_INLINE Mask is_below(Ints a, int32_t limit) {
  return bits_as<Words>(a) < static_cast<uint32_t>(limit);
}
// Truncates. Every lane must fit.
JAX_CANN_INLINE Ints to_ints(Floats a) { return __builtin_convertvector(a, Ints); }
JAX_CANN_INLINE Floats to_floats(Ints a) { return __builtin_convertvector(a, Floats); }

JAX_CANN_INLINE Floats load(const float* source) { return read_as<Floats>(source); }
JAX_CANN_INLINE Floats load(const Float16* source) { return from_float16(read_as<Shorts>(source)); }
JAX_CANN_INLINE Floats load(const BFloat16* source) {
  return from_bfloat16(read_as<Shorts>(source));
}

// Each lane holds an integer of the type T, in as many low bits.
template <class T>
JAX_CANN_INLINE Floats from_integers(Words a) {
  return to_floats(std::is_signed_v<T> ? bits_as<Ints>(a << 16) >> 16 : bits_as<Ints>(a));
}
// And back: saturated, and rounded to the nearest, with ties to even.
template <class T>
JAX_CANN_INLINE Words to_integers(Floats a) {
  constexpr float kLow = std::numeric_limits<T>::min(), kHigh = std::numeric_limits<T>::max();
  const Floats inside = clamp(a, splat(kLow), splat(kHigh));
  if constexpr (std::is_signed_v<T>) return bits_as<Words>(to_ints(round(inside))) & 0xffff;
  return bits_as<Words>(round_to_index(inside));
}

template <class T>
using BitsOf =
    std::conditional_t<sizeof(T) == 4, Ints, std::conditional_t<sizeof(T) == 2, Shorts, Bytes>>;

template <class T, class = std::enable_if_t<std::is_integral_v<T>>>
JAX_CANN_INLINE Floats load(const T* source) {
  return from_integers<T>(widen(read_as<BitsOf<T>>(source)));
}

JAX_CANN_INLINE Floats load_splat(const float* source) { return splat(*source); }
template <class Half>
JAX_CANN_INLINE Floats load_splat(const Half* source) {
  const Shorts halves = Shorts{} + static_cast<uint16_t>(*source);
  return load(reinterpret_cast<const Half*>(&halves));
}

JAX_CANN_INLINE void store(float* destination, Floats a) { write_as(destination, a); }
JAX_CANN_INLINE void store(Float16* destination, Floats a) { write_as(destination, to_float16(a)); }
JAX_CANN_INLINE void store(BFloat16* destination, Floats a) {
  const Words bits = bits_as<Words>(a);
  const Words rounded = a == a ? bits + 0x7fff + (bits >> 16 & 1) : bits | 0x400000;
  write_as(destination, narrow(rounded >> 16));
}

JAX_CANN_INLINE void store(uint8_t* destination, Floats a) {
  write_as(destination, narrow_to_bytes(to_integers<uint8_t>(a)));
}
template <class T, class = std::enable_if_t<std::is_integral_v<T> && sizeof(T) == 2>>
JAX_CANN_INLINE void store(T* destination, Floats a) {
  write_as(destination, narrow(to_integers<T>(a)));
}

// The same past the caches. `destination` is aligned to kLanes elements.
JAX_CANN_INLINE void stream(float* destination, Floats a) { stream_bits(destination, a); }
JAX_CANN_INLINE void stream(uint8_t* destination, Floats a) { store(destination, a); }
template <class Half>
JAX_CANN_INLINE void stream(Half* destination, Floats a) {
  Half rounded[kLanes];
  store(rounded, a);
  stream_bits(destination, read_as<Shorts>(rounded));
}

enum class Cache { kFirst = 3, kSecond = 2 };

// The address may lie outside the array.
template <Cache kCache = Cache::kFirst, class T>
JAX_CANN_INLINE void prefetch(const T* base, int64_t offset) {
  __builtin_prefetch(
      reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(base) + offset * sizeof(T)), 0,
      static_cast<int>(kCache));
}

// For a function or lambda that only prefetches and is not inlined, whose calls GCC would drop.
// Inside `prefetch`, this slows some AVX2 loops by a tenth.
JAX_CANN_INLINE void count_as_effect() { asm volatile(""); }

template <Cache kCache = Cache::kFirst, class T>
JAX_CANN_INLINE void prefetch_run(const T* base, int64_t offset, int64_t count) {
  JAX_CANN_UNROLL
  for (int64_t i = 0; i < count; i += kCacheLine / sizeof(T)) prefetch<kCache>(base, offset + i);
}

// How many elements ahead to prefetch an array that is walked in order. The hardware loses track
// of one that is visited in bursts, a tile at a time.
constexpr int64_t kStreamAhead = 256;

// GCC would cut a memcpy of this size into moves of 16 bytes.
template <int kBytes>
JAX_CANN_INLINE void copy_piece(void* destination, const void* source) {
  constexpr int kMove = least(kBytes, sizeof(Floats));
  using Move = Vector<uint16_t, kMove / 2>;
  JAX_CANN_UNROLL
  for (int i = 0; i < kBytes; i += kMove)
    write_as(static_cast<char*>(destination) + i,
             read_as<Move>(static_cast<const char*>(source) + i));
}

// Copies an even number of bytes, up to 2 * kPiece, in two moves. A call of memcpy would make the
// loops around it spill their vectors.
template <int kPiece>
JAX_CANN_INLINE void copy_few(void* destination, const void* source, int64_t bytes) {
  if (bytes >= kPiece) {
    copy_piece<kPiece>(destination, source);
    copy_piece<kPiece>(static_cast<char*>(destination) + bytes - kPiece,
                       static_cast<const char*>(source) + bytes - kPiece);
  } else if constexpr (kPiece > 2) {
    copy_few<kPiece / 2>(destination, source, bytes);
  }
}

// Copies past the caches, which spares reading each line of the destination before it is written.
JAX_CANN_INLINE void stream_bytes(void* destination, const void* source, int64_t bytes) {
  char* to = static_cast<char*>(destination);
  const char* from = static_cast<const char*>(source);
  int64_t done = least(-reinterpret_cast<uintptr_t>(to) % kCacheLine, bytes);
  copy_few<kCacheLine / 2>(to, from, done);
  for (; done + kCacheLine <= bytes; done += kCacheLine) {
    JAX_CANN_UNROLL
    for (size_t i = 0; i < kCacheLine; i += sizeof(Floats)) {
      stream_bits(to + done + i, read_as<Floats>(from + done + i));
    }
  }
  copy_few<kCacheLine / 2>(to + done, from + done, bytes - done);
}

constexpr int64_t kBurstBytes = 8 * kCacheLine;

// Cuts `count` elements at `destination` into short bursts for stream_bytes, which end on cache
// lines, and calls `body(first, size)` for each.
template <class T, class Body>
JAX_CANN_INLINE void for_each_burst(const T* destination, int64_t count, Body body) {
  for (int64_t first = 0, size; first < count; first += size) {
    const int64_t room =
        kBurstBytes - reinterpret_cast<uintptr_t>(destination + first) % kCacheLine;
    size = least(room / sizeof(T), count - first);
    body(first, size);
  }
}

// Fewer than kLanes elements, as Ints or Shorts. Reading zeroes the other lanes.
template <class Bits>
JAX_CANN_INLINE void read_first(const void* source, int64_t count, Bits& bits) {
  bits = Bits{};
  copy_few<sizeof bits / 2>(&bits, source, count * sizeof bits[0]);
}
template <class Bits>
JAX_CANN_INLINE void write_first(void* destination, int64_t count, Bits bits) {
  copy_few<sizeof bits / 2>(destination, &bits, count * sizeof bits[0]);
}

// Bytes may be odd in number.
JAX_CANN_INLINE void read_first(const void* source, int64_t count, Bytes& bits) {
  bits = Bytes{};
  std::memcpy(&bits, source, most(count, 0));
}
JAX_CANN_INLINE void write_first(void* destination, int64_t count, Bytes bits) {
  std::memcpy(destination, &bits, most(count, 0));
}

// Touches the first `count` elements only, or kLanes if that is fewer. Other lanes are 0.
template <class T>
JAX_CANN_INLINE Floats load_first(const T* source, int64_t count) {
  if (__builtin_expect(count >= kLanes, true)) return load(source);
  BitsOf<T> bits;
  read_first(source, count, bits);
  return load(reinterpret_cast<const T*>(&bits));
}

template <class T>
JAX_CANN_INLINE void store_first(T* destination, Floats a, int64_t count) {
  if (__builtin_expect(count >= kLanes, true)) return store(destination, a);
  T padded[kLanes];
  store(padded, a);
  write_first(destination, count, read_as<BitsOf<T>>(padded));
}

// Writes `change(vector)` for the vectors of `source`, past the caches where it fills a whole line.
template <class From, class To, class Change>
JAX_CANN_INLINE void stream_changed(To* destination, const From* source, int64_t count,
                                    Change change) {
  constexpr int64_t kLine = kCacheLine / sizeof(To);
  const int64_t head = least(-reinterpret_cast<uintptr_t>(destination) / sizeof(To) % kLine, count);
  const int64_t tail = head + (count - head) / kLine * kLine;
  const auto store_end = [&](int64_t begin, int64_t end) JAX_CANN_INLINE_LAMBDA {
    for (int64_t i = begin; i < end; i += kLanes)
      store_first(destination + i, change(load_first(source + i, end - i)), end - i);
  };
  store_end(0, head);
  JAX_CANN_UNROLL_SOME
  for (int64_t i = head; i < tail; i += kLanes) stream(destination + i, change(load(source + i)));
  store_end(tail, count);
}

}  // namespace jax_cann::JAX_CANN_ISA
