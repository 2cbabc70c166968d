// The Ascend 950's mask, a byte at a time. docs/operators.md gives the layout.
#pragma once

#include <cmath>

#include "cuda/device.h"
#include "ops/dropout/params.h"

namespace jax_cann::cuda {

struct RandomWords {
  uint32_t at[4];
};

// Philox4x32-10.
JAX_CANN_DEVICE RandomWords philox(uint32_t key_low, uint32_t key_high, RandomWords c) {
  JAX_CANN_UNROLL_ALL
  for (int round = 0; round < 10; ++round) {
    const uint64_t first = uint64_t{c.at[0]} * 0xD2511F53u,
                   second = uint64_t{c.at[2]} * 0xCD9E8D57u;
    c = {static_cast<uint32_t>(second >> 32) ^ c.at[1] ^ key_low, static_cast<uint32_t>(second),
         static_cast<uint32_t>(first >> 32) ^ c.at[3] ^ key_high, static_cast<uint32_t>(first)};
    key_low += 0x9E3779B9u;
    key_high += 0xBB67AE85u;
  }
  return c;
}

// The chip's threads each take kWidth elements at a time, and sweep over the array.
template <int kWidth>
class MaskStream {
 public:
  JAX_CANN_DEVICE MaskStream(const uint32_t* stream, uint64_t elements)
      : seed_low_(read(stream + DropoutDraw::kSeedLow)),
        seed_high_(read(stream + DropoutDraw::kSeedHigh)),
        first_block_((uint64_t{read(stream + DropoutDraw::kOffsetHigh)} << 32 |
                      read(stream + DropoutDraw::kOffsetLow)) /
                     4),
        threads_(elements >= kMostThreads
                     ? kMostThreads
                     : static_cast<uint32_t>(round_up(most(elements, 1), 256))) {}

  // The bits of the 8 elements from `first` on, which is a multiple of 8.
  JAX_CANN_DEVICE uint32_t byte_at(uint64_t first, float keep) const {
    const uint64_t visit = first / kWidth;
    // Dividing by a constant is a multiplication, and only small arrays have fewer threads.
    const uint64_t sweep = threads_ == kMostThreads ? visit / kMostThreads : visit / threads_;
    // The byte's visits are all in this sweep, because 8 divides the number of threads.
    const uint32_t thread = static_cast<uint32_t>(visit - sweep * threads_);
    const uint64_t block = first_block_ + (kWidth == 1   ? sweep / 4
                                           : kWidth == 8 ? 2 * sweep
                                                         : sweep);

    constexpr int kUsedWords = kWidth < 4 ? kWidth : 4;
    uint32_t bits = 0;
    JAX_CANN_UNROLL_ALL
    for (int bit = 0; bit < 8; bit += kUsedWords) {
      const uint64_t counter = block + bit % kWidth / 4;
      RandomWords words = philox(seed_low_, seed_high_,
                                 {static_cast<uint32_t>(counter),
                                  static_cast<uint32_t>(counter >> 32), thread + bit / kWidth, 0});
      if constexpr (kWidth == 1) {
        // A block's words belong to elements a whole sweep apart.
        words.at[0] = sweep & 2 ? (sweep & 1 ? words.at[3] : words.at[2])
                                : (sweep & 1 ? words.at[1] : words.at[0]);
      }
      JAX_CANN_UNROLL_ALL
      for (int i = 0; i < kUsedWords; ++i) {
        const float uniform = fmaf(static_cast<float>(words.at[i]), 0x1p-32f, 0x1p-33f);
        bits |= static_cast<uint32_t>(uniform < keep) << (bit + i);
      }
    }
    return bits;
  }

 private:
  static constexpr uint32_t kMostThreads = 624 * 256;

  uint32_t seed_low_;
  uint32_t seed_high_;
  uint64_t first_block_;
  uint32_t threads_;
};

}  // namespace jax_cann::cuda
