// How threads share the channels of the points or samples that a kernel works on, its items.
#pragma once

#include "cuda/device.h"

namespace jax_cann::cuda {

// 2^lane_bits neighbouring threads take neighbouring packs of one item, so that together they
// touch whole 32-byte sectors of a row. Where items are too few to fill the GPU, several parts of
// the launch each go over all of them, for other channels.
class Spread {
 public:
  Spread(int64_t items, int64_t channels, int pack, int64_t most_lanes)
      : channels_(static_cast<int>(channels)), pack_(pack) {
    // Which keeps the loop over channels, and the bytes of a row, in 32 bits.
    if (channels >= 1 << 30)
      throw std::invalid_argument(
          "on a GPU there must be fewer than 2^30 channels: split them, or use lowering='jax'");
    const int64_t packs = channels / pack;
    // Two packs or more repay finding an item.
    while (2 << lane_bits_ <= least(most_lanes, packs / 2)) ++lane_bits_;
    const int64_t wanted = kThreadsToFillGpu / most(items << lane_bits_, 1);
    parts_ = static_cast<int>(most(least(least(wanted, (packs >> lane_bits_) / 4), 1024), 1));
  }

  // For a kernel that sums over an item's channels, which must then be in one team.
  Spread in_one_part() const {
    Spread spread = *this;
    for (; spread.parts_ > 1 && 1 << spread.lane_bits_ < kWarpLanes; spread.parts_ /= 2)
      ++spread.lane_bits_;
    spread.parts_ = 1;
    return spread;
  }

  int lane_bits() const { return lane_bits_; }
  int parts() const { return parts_; }
  JAX_CANN_DEVICE int64_t item(int64_t thread) const { return thread >> lane_bits_; }

  // Calls `use(channel, load(channel))` for each of a thread's packs. A thread stalls where it
  // first uses a load, so kAtOnce of them come before any use.
  template <int kAtOnce, class Load, class Use>
  JAX_CANN_DEVICE void for_each_pack(int64_t thread, int part, const Load& load,
                                     const Use& use) const {
    const int lane = static_cast<int>(thread & ((1 << lane_bits_) - 1));
    const int step = pack_ * (parts_ << lane_bits_);
    JAX_CANN_UNROLL_BY(1)
    for (int first = pack_ * (part << lane_bits_ | lane); first < channels_;
         first += kAtOnce * step) {
      decltype(load(0)) loaded[kAtOnce];
      JAX_CANN_UNROLL_ALL
      for (int i = 0; i < kAtOnce; ++i) {
        if (first + i * step < channels_) loaded[i] = load(first + i * step);
      }
      JAX_CANN_UNROLL_ALL
      for (int i = 0; i < kAtOnce; ++i) {
        if (first + i * step < channels_) use(first + i * step, loaded[i]);
      }
    }
  }

 private:
  int channels_;
  int pack_;
  int lane_bits_ = 0;
  int parts_ = 1;
};

// Between rows of channels and planes, a warp keeps enough items to fill a sector of each plane.
constexpr int64_t lanes_beside_planes(DType planes) { return size_of(planes); }

}  // namespace jax_cann::cuda
