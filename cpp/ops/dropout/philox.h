// Philox4x32-10, with one block in each lane.
#pragma once

#include "simd/shuffle.h"

namespace jax_cann::JAX_CANN_ISA::dropout {

class Philox {
 public:
  Philox(uint32_t key_low, uint32_t key_high) {
    for (auto& keys : round_keys_) {
      keys[0] = Words{} + key_low;
      keys[1] = Words{} + key_high;
      key_low += 0x9E3779B9;
      key_high += 0xBB67AE85;
    }
  }

  // Turns counters into outputs. Several sets at once hide the latency of the multiplications.
  template <int kSets>
  JAX_CANN_INLINE void encrypt(Words (&blocks)[kSets][4]) const {
    // A product comes out with its lanes crossed, and goes to the block's other pair of words. So
    // the second pair stays crossed throughout, and no round has to put lanes back in order.
    cross_second_pairs(blocks);
    // Not unrolled: GCC would then run each set's rounds apart from the others'.
    for (const auto& keys : round_keys_) {
      JAX_CANN_UNROLL
      for (Words(&c)[4] : blocks) {
        const Product first = crossed_product(c[0], 0xD2511F53);
        const Product second = crossed_product(c[2], 0xCD9E8D57);
        c[0] = second.high ^ (c[1] ^ keys[0]);
        c[1] = second.low;
        c[2] = first.high ^ (c[3] ^ keys[1]);
        c[3] = first.low;
      }
    }
    cross_second_pairs(blocks);
  }

 private:
  struct Product {
    Words low;
    Words high;
  };

  // Crossed: the two middle lanes of each quad have changed places.
  JAX_CANN_INLINE static Product crossed_product(Words a, uint32_t b) {
    const Floats even = bits_as<Floats>(multiply_low(bits_as<Longs>(a), b));
    const Floats odd = bits_as<Floats>(multiply_low(bits_as<Longs>(a) >> 32, b));
    return {bits_as<Words>(shuffle<in_quads<0, 2, 4, 6>>(even, odd)),
            bits_as<Words>(shuffle<in_quads<1, 3, 5, 7>>(even, odd))};
  }

  template <int kSets>
  JAX_CANN_INLINE static void cross_second_pairs(Words (&blocks)[kSets][4]) {
    JAX_CANN_UNROLL
    for (Words(&c)[4] : blocks) {
      c[2] = shuffle<in_quads<0, 2, 1, 3>>(c[2], c[2]);
      c[3] = shuffle<in_quads<0, 2, 1, 3>>(c[3], c[3]);
    }
  }

  Words round_keys_[10][2];
};

}  // namespace jax_cann::JAX_CANN_ISA::dropout
