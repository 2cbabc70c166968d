// Adding a tile's share of the gradient in x to the sums of a band of pixels.
#pragma once

#include "ops/grid_sample/geometry/locator.h"
#include "ops/grid_sample/kernels/view.h"

namespace jax_cann::JAX_CANN_ISA::grid_sample {

using tuning::bands::kWidestBlock;
// Taps outside the band go to spare pixels on either side of it, which saves a branch for each.
constexpr int kSparePixels = 64;

// Adds one tile to `sums`, which has kBlock floats for each pixel of the band.
template <int kBlock, class S>
void scatter(const Weights<S>* groups, int64_t points, const View dy, Range band, float* sums) {
  constexpr int kPieceFloats = kBlock < kLanes ? kBlock : kLanes;
  constexpr int kPieces = kBlock / kPieceFloats;
  using Piece = std::conditional_t<kBlock == 1, float, Vector<float, kPieceFloats>>;
  const auto first = static_cast<int32_t>(band.begin), size = static_cast<int32_t>(band.size());

  for (int64_t point = 0; point < points; point += kLanes, ++groups) {
    uint32_t slots[S::kTaps][kLanes];
    Mask reaches = {};
    JAX_CANN_UNROLL
    for (int tap = 0; tap < S::kTaps; ++tap) {
      const Ints local = groups->pixel[tap] - first;
      const Mask in_band = is_below(local, size);
      reaches |= in_band;
      write_as(slots[tap], (in_band ? local : splat(size + tap)) * kBlock);
    }
    uint32_t lanes = sign_bits(reaches) & kAllLanes >> most(point + kLanes - points, 0);
    for (; lanes != 0; lanes &= lanes - 1) {
      const int lane = __builtin_ctz(lanes);
      Piece upstream[kPieces];
      JAX_CANN_UNROLL
      for (int i = 0; i < kPieces; ++i) {
        upstream[i] = read_as<Piece>(dy.data + (point + lane) * dy.stride + i * kPieceFloats);
      }
      JAX_CANN_UNROLL_SOME
      for (int tap = 0; tap < S::kTaps; ++tap) {
        float* sum = sums + slots[tap][lane];
        const float weight = groups->weight[tap][lane];
        JAX_CANN_UNROLL
        for (int i = 0; i < kPieces; ++i, sum += kPieceFloats) {
          write_as(sum, read_as<Piece>(sum) + upstream[i] * weight);
        }
      }
    }
  }
}

template <class S, int kBlock = kWidestBlock>
void scatter_block(int block, const Weights<S>* groups, int64_t points, const View dy, Range band,
                   float* sums) {
  if (block == kBlock) return scatter<kBlock>(groups, points, dy, band, sums);
  if constexpr (kBlock > 1) {
    scatter_block<S, kBlock == 4 ? 1 : kBlock / 2>(block, groups, points, dy, band, sums);
  }
}

}  // namespace jax_cann::JAX_CANN_ISA::grid_sample
