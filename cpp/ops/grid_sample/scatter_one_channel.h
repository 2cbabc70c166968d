// Adding a tile's share of the gradient in x, for an image of one channel.
#pragma once

#include "ops/grid_sample/blend.h"
#include "ops/grid_sample/boxes.h"

namespace jax_cann::JAX_CANN_ISA {

// Each row of a box is one addition. This collects a tile's rows. Those outside the band go to the
// spare pixels of scatter.h.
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

  JAX_CANN_INLINE void add_to(float* sums, const TileGrid<S>& grid, const float* dy) const {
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
        if constexpr (kWidth == 1) {
          // With one tap, the additions are quicker than memory brings the next tiles.
          const int64_t point = (group - groups_) * kLanes;
          ask_for_later_group<S>(grid.coordinates(), point);
          prefetch<Cache::kSecond>(dy, point + kToLaterTile<S>);
          prefetch(sums, group->slots[0][0] + kToLaterTile<S>);
        }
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

// In these two, `dy` is 0 in spare lanes. They return false, having added nothing, if the tile
// needs scatter.h.
template <class S>
__attribute__((noinline)) bool scatter_boxes(const Planner<S>& planner, const TileGrid<S>& grid,
                                             const float* dy, Range band, float* sums) {
  Boxes<S> boxes;
  if (!planner.has_room_for_box() ||
      boxes.take(planner.axes(), grid, grid.groups()) != grid.groups())
    return false;
  BoxTerms<S> terms(planner, band);
  Floats total = {};
  for (const Box<S>& box : boxes) {
    prefetch(dy, box.first + kStreamAhead);
    Box<S> scaled = box;
    scaled.fade *= load(dy + box.first);
    total += scaled.fade;
    const Blend<S> blend(scaled);
    terms.append(box.corner, [&](int tap) JAX_CANN_INLINE_LAMBDA {
      return S::kWidth == 1 ? scaled.fade : blend.weight(tap);
    });
  }
  if (!all(is_finite(total))) return false;
  terms.add_to(sums, grid, dy);
  return true;
}

template <class S>
__attribute__((noinline)) bool scatter_planned_boxes(const Planner<S>& planner,
                                                     const TileGrid<S>& grid,
                                                     const Weights<S>* groups, const float* dy,
                                                     Range band, float* sums) {
  BoxTerms<S> terms(planner, band);
  for (const int64_t g : grid.groups()) {
    if (!groups[g].is_box()) return false;
    const Floats upstream = load(dy + g * kLanes);
    terms.append(groups[g].corner, [&](int tap) JAX_CANN_INLINE_LAMBDA {
      return zero_outside(groups[g].pixel[tap], upstream * groups[g].weight[tap]);
    });
  }
  terms.add_to(sums, grid, dy);
  return true;
}

}  // namespace jax_cann::JAX_CANN_ISA
