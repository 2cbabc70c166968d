// Collections of a tile's groups, each of which is kLanes points.
#pragma once

#include "base/integers.h"
#include "simd/types.h"

namespace jax_cann::JAX_CANN_ISA::grid_sample {

// Some of a tile's groups. It is its own iterator, over their numbers in order.
struct GroupSet {
  uint64_t bits;

  static GroupSet first(int64_t count) { return {~uint64_t{0} >> (64 - count)}; }

  bool empty() const { return bits == 0; }
  bool contains(int64_t group) const { return bits >> group & 1; }
  int64_t last() const { return 63 - __builtin_clzll(bits); }
  void remove(int64_t group) { bits &= ~(uint64_t{1} << group); }
  GroupSet operator+(GroupSet other) const { return {bits | other.bits}; }
  GroupSet operator-(GroupSet other) const { return {bits & ~other.bits}; }

  GroupSet begin() const { return *this; }
  GroupSet end() const { return {0}; }
  bool operator!=(GroupSet other) const { return bits != other.bits; }
  int64_t operator*() const { return __builtin_ctzll(bits); }
  void operator++() { bits &= bits - 1; }
};

// Items that follow each other in someone else's array.
template <class T>
struct Span {
  const T* first;
  const T* after;

  const T* begin() const { return first; }
  const T* end() const { return after; }
  int64_t size() const { return after - first; }
};

// Up to kCapacity items, which start out undefined.
template <class T, int kCapacity>
class List {
 public:
  List() {}
  List(const List&) = delete;

  T* begin() { return items_; }
  const T* begin() const { return items_; }
  const T* end() const { return end_; }
  bool empty() const { return end_ == items_; }
  Span<T> span() const { return {items_, end_}; }
  void end_at(T* end) { end_ = end; }

 private:
  T* end_ = items_;
  T items_[kCapacity];
};

// The number of the group whose first point this is.
constexpr int64_t group_at(uint32_t first) { return ceil_div(first, kLanes); }

}  // namespace jax_cann::JAX_CANN_ISA::grid_sample
