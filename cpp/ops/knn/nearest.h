// The nearest points so far, for one centre in each lane.
//
// A key has a squared distance in its high word and an index in its low one, so keys sort nearest
// first, and by index on a tie. An empty place is at an infinite distance, with the index -1.
#pragma once

#include <algorithm>
#include <utility>

#include "base/memory.h"
#include "simd/shuffle.h"

namespace jax_cann::JAX_CANN_ISA::knn {

// With this added to its high word, a key is a normal double, and has `min` and `max`.
constexpr int32_t kKeyBias = 1 << 20;

struct Neighbours {
  Floats squared;
  Ints index;

  static Neighbours none() { return {splat(__builtin_inff()), splat(-1)}; }
  // Never where `squared` is not finite.
  JAX_CANN_INLINE Mask are_before(const Neighbours& other) const {
    return (squared < other.squared) | ((squared == other.squared) & (index < other.index));
  }
};

struct Keys {
  Vector<double, kLanes / 2> halves[2];

  Keys() = default;
  JAX_CANN_INLINE explicit Keys(const Neighbours& of) {
    const Ints high = bits_as<Ints>(of.squared) + kKeyBias;
    write_as(halves, shuffle<in_quads<0, 4, 1, 5>>(of.index, high));
    write_as(halves + 1, shuffle<in_quads<2, 6, 3, 7>>(of.index, high));
  }

  JAX_CANN_INLINE Neighbours neighbours() const {
    const Ints a = read_as<Ints>(halves), b = read_as<Ints>(halves + 1);
    return {bits_as<Floats>(shuffle<in_quads<1, 3, 5, 7>>(a, b) - kKeyBias),
            shuffle<in_quads<0, 2, 4, 6>>(a, b)};
  }
};

class Nearest {
 public:
  explicit Nearest(int64_t count) : count_(count), memory_(count * sizeof(Keys)) {}

  void clear() { std::fill_n(keys(), count_, Keys(Neighbours::none())); }

  JAX_CANN_INLINE Neighbours furthest() const { return keys()[0].neighbours(); }

  JAX_CANN_INLINE void offer(const Keys* offered, int64_t count) {
    if (count_ > kMostInOrder) return offer_to_heaps(offered, count);
    int64_t i = 0;
    for (; i + 2 <= count; i += 2) insert<2>(offered + i);
    if (i < count) insert<1>(offered + i);
  }

  // Calls `body(rank, neighbours)` for each rank. It needs a `clear` afterwards.
  template <class Body>
  void drain(Body body) {
    if (count_ > kMostInOrder) sort_heaps();
    for (int64_t rank = 0; rank < count_; ++rank)
      body(rank, keys()[count_ - 1 - rank].neighbours());
  }

 private:
  // Up to here, all lanes pass a key through the whole list faster than each sifts a heap.
  static constexpr int64_t kMostInOrder = 128;

  // Furthest first, or a heap in each lane.
  Keys* keys() const { return memory_.as<Keys>(); }

  template <int kCount>
  JAX_CANN_INLINE void insert(const Keys* offered) {
    Keys moving[kCount];
    JAX_CANN_UNROLL
    for (int i = 0; i < kCount; ++i) moving[i] = offered[i];
    for (Keys *first = keys(), *place = first + count_; place-- > first;) {
      JAX_CANN_UNROLL
      for (int half = 0; half < 2; ++half) {
        auto kept = place->halves[half];
        JAX_CANN_UNROLL
        for (Keys& key : moving) {
          const auto nearer = min(kept, key.halves[half]);
          key.halves[half] = max(kept, key.halves[half]);
          kept = nearer;
        }
        place->halves[half] = kept;
      }
    }
  }

  static double* lane_of(Keys* keys, int lane) { return reinterpret_cast<double*>(keys) + lane; }

  // Replaces the top of a lane's heap.
  static void sift(double* heap, int64_t size, double key) {
    int64_t place = 0;
    for (int64_t child; (child = 2 * place + 1) < size; place = child) {
      child += child + 1 < size && heap[(child + 1) * kLanes] > heap[child * kLanes];
      if (heap[child * kLanes] <= key) break;
      heap[place * kLanes] = heap[child * kLanes];
    }
    heap[place * kLanes] = key;
  }

  __attribute__((noinline)) void offer_to_heaps(const Keys* offered, int64_t count) {
    for (int lane = 0; lane < kLanes; ++lane) {
      double* const heap = lane_of(keys(), lane);
      for (int64_t i = 0; i < count; ++i) {
        const double key = reinterpret_cast<const double*>(offered + i)[lane];
        if (key < *heap) sift(heap, count_, key);
      }
    }
  }

  void sort_heaps() {
    for (int lane = 0; lane < kLanes; ++lane) {
      double* const heap = lane_of(keys(), lane);
      for (int64_t size = count_ - 1; size > 0; --size)
        sift(heap, size, std::exchange(heap[size * kLanes], *heap));
    }
    std::reverse(keys(), keys() + count_);
  }

  int64_t count_;
  Scratch memory_;
};

}  // namespace jax_cann::JAX_CANN_ISA::knn
