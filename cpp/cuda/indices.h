// From a thread's number to places in a batch. A GPU has no instruction that divides integers.
#pragma once

#include "base/batch.h"
#include "cuda/device.h"

namespace jax_cann::cuda {

// Divides any number from 0 to 2^63 - 1 with one multiplication.
class Divisor {
 public:
  // 0 acts as 1. Only empty launches have it.
  explicit Divisor(int64_t value = 1) : value_(most(value, 1)) {
    const uint64_t divisor = value_;
    while (uint64_t{1} << shift_ < divisor) ++shift_;
    const __uint128_t excess = (uint64_t{1} << shift_) - divisor;
    magic_ = static_cast<uint64_t>((excess << 64) / divisor) + 1;
  }

  struct Split {
    int64_t quotient;
    int64_t remainder;
  };

  constexpr int64_t value() const { return value_; }
  JAX_CANN_DEVICE Split split(int64_t number) const {
    const int64_t quotient = (high_product(number, magic_) + number) >> shift_;
    return {quotient, number - quotient * value_};
  }

 private:
  int64_t value_;
  uint64_t magic_;
  int shift_ = 0;
};

// A BatchMap that can be a kernel's parameter. An entry's number, less the digits along which the
// array is shared, is its slice's.
class Slices {
 public:
  Slices(const BatchMap& map) {
    if (map.entries() == 0) return;
    int64_t below = map.entries(), shared = 1;
    for (size_t axis = 0; axis < map.batch().size(); ++axis) {
      const int64_t own = map.own()[axis];
      if (own > 1) {
        add(below, shared);
        shared = 1;
      }
      shared *= map.batch()[axis] / own;
      below /= map.batch()[axis];
    }
    add(below, shared);
  }

  JAX_CANN_DEVICE int64_t of(int64_t entry) const {
    JAX_CANN_UNROLL_BY(1)
    for (int i = 0; i < count_; ++i) {
      const Digit& digit = digits_[i];
      entry = digit.through.split(entry).quotient * digit.below.value() +
              digit.below.split(entry).remainder;
    }
    return entry;
  }

 private:
  static constexpr int kMostDigits = 6;

  void add(int64_t below, int64_t shared) {
    if (shared == 1) return;
    if (count_ == kMostDigits) {
      throw std::invalid_argument(
          "on a GPU an argument can be shared along at most 6 separate runs of vmap axes: "
          "broadcast it, or use lowering='jax'");
    }
    digits_[count_++] = {Divisor(below), Divisor(below * shared)};
  }

  // Highest first.
  struct Digit {
    Divisor below;
    Divisor through;
  };
  Digit digits_[kMostDigits];
  int count_ = 0;
};

}  // namespace jax_cann::cuda
