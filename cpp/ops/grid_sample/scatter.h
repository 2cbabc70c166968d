// Adding a tile's share of the gradient in x to the sums of a band of pixels.
#pragma once

#include "ops/grid_sample/blend.h"
#include "ops/grid_sample/boxes.h"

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

// With one channel, a row of a box is one addition. This collects a tile's rows.
template <class S>
class BoxTerms {
 public:
  JAX_CANN_INLINE BoxTerms(const Planner<S>& planner, Range band)
      : size_(static_cast<int32_t>(band.size())) {
    JAX_CANN_UNROLL
    for (int row = 0; row < kRows; ++row)
      starts_[row] = static_cast<int32_t>(planner.row_start(row) - band.begin);
  }

  // `term_of(tap)` is what each point adds to that tap.
  template <class Term>
  JAX_CANN_INLINE void append(Ints corner, Term term_of) {
    const Ints spare = splat(static_cast<int32_t>(size_ + kWidth * (count_ % 8)));
    Group& group = groups_[count_++];
    JAX_CANN_UNROLL_SOME
    for (int row = 0; row < kRows; ++row) {
      const Ints local = corner + starts_[row];
      group.slots[row] = ((local > -kWidth) & (local < size_)) ? local : spare;
      Floats terms[kWidth];
      JAX_CANN_UNROLL
      for (int k = 0; k < kWidth; ++k) terms[k] = term_of(row * kWidth + k);
      if constexpr (kWidth == 4) {
        scatter_quads(terms,
                      [&](int lane) JAX_CANN_INLINE_LAMBDA { return group.terms[row][lane]; });
      } else {
        if constexpr (kWidth == 2) zip(terms);
        JAX_CANN_UNROLL
        for (int k = 0; k < kWidth; ++k) store(group.terms[row][k * kLanes / kWidth], terms[k]);
      }
    }
  }

  JAX_CANN_INLINE void add_to(float* sums) const {
    using Piece = std::conditional_t<kWidth == 1, float, Vector<float, kWidth>>;
    const auto add = [&](const Group& group, int row, int lane) JAX_CANN_INLINE_LAMBDA {
      float* const sum = sums + reinterpret_cast<const int32_t*>(&group.slots[row])[lane];
      write_as(sum, read_as<Piece>(sum) + read_as<Piece>(group.terms[row][lane]));
    };
    const Group* const end = groups_ + count_;
    // A neighbour's piece overlaps this one, and would wait for its store to land.
    constexpr int kApart = kWidth == 1 ? 1 : 4;
    for (int first = 0; first < kApart; ++first) {
      for (const Group* group = groups_; group != end; ++group) {
        JAX_CANN_UNROLL
        for (int lane = 0; lane < kLanes; lane += kApart) {
          JAX_CANN_UNROLL
          for (int row = 0; row < kRows; ++row) add(*group, row, first + lane);
        }
      }
    }
  }

 private:
  static constexpr int kWidth = S::kWidth, kRows = Planner<S>::kRows;
  struct Group {
    Ints slots[kRows];
    float terms[kRows][kLanes][kWidth];
  };

  int32_t size_;
  int32_t starts_[kRows];
  uint32_t count_ = 0;
  Group groups_[S::kTileGroups];
};

// One channel's tile, whose `dy` is 0 in spare lanes. Returns false, having added nothing, unless
// every group is a box.
template <class S>
__attribute__((noinline)) bool scatter_one_channel(const Planner<S>& planner,
                                                   const TileGrid<S>& grid, const float* dy,
                                                   Range band, float* sums) {
  BoxTerms<S> terms(planner, band);
  if constexpr (kHasBoxes<S>) {
    Boxes<S> boxes;
    if (boxes.take(planner.axes(), grid, grid.groups()) != grid.groups()) return false;
    Floats total = {};
    for (const Box<S>& box : boxes) {
      prefetch(dy, box.first + kStreamAhead);
      Box<S> scaled = box;
      scaled.fade *= load(dy + box.first);
      total += scaled.fade;
      Floats weights[S::kAxes][S::kWidth] = {};
      scaled.weigh(weights);
      const Blend<S> blend(weights);
      terms.append(box.corner, [&](int tap) JAX_CANN_INLINE_LAMBDA {
        return S::kWidth == 1 ? scaled.fade : blend.weight(tap);
      });
    }
    if (!all(is_finite(total))) return false;
  } else {
    Weights<S> groups[S::kTileGroups];
    planner.plan(grid, grid.groups(), groups);
    for (const int64_t g : grid.groups()) {
      if (!groups[g].is_box()) return false;
      const Floats upstream = load(dy + g * kLanes);
      terms.append(groups[g].corner, [&](int tap) JAX_CANN_INLINE_LAMBDA {
        return zero_outside(groups[g].pixel[tap], upstream * groups[g].weight[tap]);
      });
    }
  }
  terms.add_to(sums);
  return true;
}

}  // namespace jax_cann::JAX_CANN_ISA
