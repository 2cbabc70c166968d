// Adding a tile's share of the gradient in x to the sums of a band of pixels.
#pragma once

#include "ops/grid_sample/planner.h"

namespace jax_cann::JAX_CANN_ISA {

constexpr int kWidestBlock = 32;
// Taps outside the band go to spare pixels on either side of it, which saves a branch for each.
constexpr int kSparePixels = 64;

// Adds one tile to `sums`, which has kBlock floats for each pixel of the band.
template <int kBlock, class S>
void scatter(const Weights<S>* groups, int64_t points, const float* dy, Range band, float* sums) {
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
        upstream[i] = read_as<Piece>(dy + (point + lane) * kBlock + i * kPieceFloats);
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
void scatter_block(int block, const Weights<S>* groups, int64_t points, const float* dy, Range band,
                   float* sums) {
  if (block == kBlock) return scatter<kBlock>(groups, points, dy, band, sums);
  if constexpr (kBlock > 1) {
    scatter_block<S, kBlock == 4 ? 1 : kBlock / 2>(block, groups, points, dy, band, sums);
  }
}

// With one channel, a row of a box is one addition. Returns false, having added nothing, unless
// every group is a box.
template <class S>
bool scatter_boxes(const Planner<S>& planner, const Weights<S>* groups, int64_t points,
                   const float* dy, Range band, float* sums) {
  constexpr int kWidth = S::kWidth, kRows = Planner<S>::kRows;
  using Piece = std::conditional_t<kWidth == 1, float, Vector<float, kWidth>>;
  const auto size = static_cast<int32_t>(band.size());
  const int64_t count = ceil_div(points, kLanes);
  int32_t slots[S::kTileGroups][kRows][kLanes];
  alignas(Floats) float terms[S::kTileGroups][kRows][kLanes][kWidth];
  for (int64_t g = 0; g < count; ++g) {
    if (!groups[g].is_box()) return false;
    const Floats upstream = load(dy + g * kLanes);
    const Mask is_point = lane_numbers() < static_cast<int32_t>(points - g * kLanes);
    const Ints spare = splat(static_cast<int32_t>(size + kWidth * (g % 8)));
    JAX_CANN_UNROLL_SOME
    for (int row = 0; row < kRows; ++row) {
      const Ints local =
          groups[g].corner + static_cast<int32_t>(planner.row_start(row) - band.begin);
      write_as(slots[g][row], ((local > -kWidth) & (local < size)) ? local : spare);
      Floats products[kWidth];
      JAX_CANN_UNROLL
      for (int k = 0; k < kWidth; ++k) {
        const int tap = row * kWidth + k;
        products[k] =
            keep_where(is_point & (groups[g].pixel[tap] >= 0), upstream * groups[g].weight[tap]);
      }
      if constexpr (kWidth == 4) {
        scatter_quads(products,
                      [&](int lane) JAX_CANN_INLINE_LAMBDA { return terms[g][row][lane]; });
      } else {
        if constexpr (kWidth == 2) zip(products);
        std::memcpy(terms[g][row], products, sizeof products);
      }
    }
  }
  const auto add = [&](int64_t g, int row, int lane) JAX_CANN_INLINE_LAMBDA {
    float* const sum = sums + slots[g][row][lane];
    write_as(sum, read_as<Piece>(sum) + read_as<Piece>(terms[g][row][lane]));
  };
  if constexpr (kWidth == 1) {
    for (int64_t g = 0; g < count; ++g) {
      JAX_CANN_UNROLL
      for (int lane = 0; lane < kLanes; ++lane) add(g, 0, lane);
    }
  } else {
    // Lane by lane: a neighbour's piece overlaps this one, and would wait for its store to land.
    for (int lane = 0; lane < kLanes; ++lane) {
      JAX_CANN_UNROLL_SOME
      for (int64_t g = 0; g < count; ++g) {
        JAX_CANN_UNROLL
        for (int row = 0; row < kRows; ++row) add(g, row, lane);
      }
    }
  }
  return true;
}

}  // namespace jax_cann::JAX_CANN_ISA
