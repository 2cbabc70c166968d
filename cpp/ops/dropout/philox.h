// Philox4x32-10, with one block in each lane.
#pragma once

#include "simd/shuffle.h"

namespace jax_cann::JAX_CANN_ISA {

class Philox {
 public:
  Philox(uint32_t key_low, uint32_t key_high) {
    for (auto& keys : round_keys_) {
      keys[0] = Longs{} + key_low;
      keys[1] = Longs{} + key_high;
      key_low += 0x9E3779B9;
      key_high += 0xBB67AE85;
    }
  }

  // Turns counters into outputs. Several sets at once hide the latency of the multiplications.
  template <int kSets>
  JAX_CANN_INLINE void encrypt(Words (&blocks)[kSets][4]) const {
    // A word sits in the low half of a 64-bit lane, where the multiplier wants it. The high half
    // is never read, so the rounds need no shuffle.
    Longs state[2 * kSets][4];
    JAX_CANN_UNROLL
    for (int i = 0; i < 4 * kSets; ++i) {
      const Words words = blocks[i / 4][i % 4];
      state[i / 4 * 2][i % 4] = bits_as<Longs>(shuffle<in_quads<0, 0, 1, 1>>(words, words));
      state[i / 4 * 2 + 1][i % 4] = bits_as<Longs>(shuffle<in_quads<2, 2, 3, 3>>(words, words));
    }
    JAX_CANN_UNROLL
    for (const auto& keys : round_keys_) {
      JAX_CANN_UNROLL
      for (Longs(&c)[4] : state) {
        const Longs first = multiply_low(c[0], 0xD2511F53), second = multiply_low(c[2], 0xCD9E8D57);
        c[0] = (second >> 32) ^ (c[1] ^ keys[0]);
        c[1] = second;
        c[2] = (first >> 32) ^ (c[3] ^ keys[1]);
        c[3] = first;
      }
    }
    JAX_CANN_UNROLL
    for (int i = 0; i < 4 * kSets; ++i) {
      blocks[i / 4][i % 4] = bits_as<Words>(shuffle<in_quads<0, 2, 4, 6>>(
          bits_as<Floats>(state[i / 4 * 2][i % 4]), bits_as<Floats>(state[i / 4 * 2 + 1][i % 4])));
    }
  }

 private:
  Longs round_keys_[10][2];
};

}  // namespace jax_cann::JAX_CANN_ISA
