// Adding a tile's share of the gradient in x, for an image of one channel.
#pragma once

#include "ops/grid_sample/kernels/grad_x/boxes.h"

namespace jax_cann::JAX_CANN_ISA::grid_sample {

// Each row of a box is one addition. This collects a tile's rows.
template <class S>
class BoxTerms {
 public:
  JAX_CANN_INLINE void keep(int64_t g, const BandRows<S>& band, Ints corner, const Blend<S>& blend,
                            Floats upstream) {
    Group& group = groups_[g];
    JAX_CANN_UNROLL_SOME
    for (int row = 0; row < kRows; ++row) {
      group.slots[row] = band.first_pixel(corner, row, g);
      Floats terms[kWidth];
      JAX_CANN_UNROLL
      for (int k = 0; k < kWidth; ++k) terms[k] = blend.share(row * kWidth + k, upstream);
      if constexpr (kWidth == 4) {
        scatter_quads(terms,
                      [&](int lane) JAX_CANN_INLINE_LAMBDA { return group.terms[row][lane]; });
      } else {
        zip(terms);
        JAX_CANN_UNROLL
        for (int k = 0; k < kWidth; ++k) store(group.terms[row][k * kLanes / kWidth], terms[k]);
      }
    }
  }

  // Spare lanes repeat the last point, and would queue for its pixels.
  JAX_CANN_INLINE void divert_spare_lanes(const TileGrid<S>& grid, Range band) {
    const int64_t last = (grid.count() - 1) / kLanes;
    const Mask is_point = lane_numbers() < static_cast<int32_t>(grid.size_of(last));
    const Ints spare = static_cast<int32_t>(band.size()) + kWidth * lane_numbers();
    for (Ints& slots : groups_[last].slots) slots = is_point ? slots : spare;
  }

  // A neighbour's piece overlaps this one, and would wait for its store to land. So each sweep
  // takes points that are kApart lanes and kGroupsApart groups apart.
  template <int kGroupsApart, int kUsedRows = Locator<S>::kRows>
  JAX_CANN_INLINE void add_to(float* sums, const TileGrid<S>& grid) const {
    constexpr int kApart = 4;
    using Piece = Vector<float, kWidth>;
    const auto add = [&](const Group& group, int row, int lane) JAX_CANN_INLINE_LAMBDA {
      float* const sum = sums + reinterpret_cast<const int32_t*>(&group.slots[row])[lane];
      write_as(sum, read_as<Piece>(sum) + read_as<Piece>(group.terms[row][lane]));
    };
    const int64_t count = ceil_div(grid.count(), kLanes);
    for (int first = 0; first < kApart; ++first) {
      for (int64_t start = 0; start < kGroupsApart; ++start) {
        for (int64_t g = start; g < count; g += kGroupsApart) {
          JAX_CANN_UNROLL
          for (int lane = 0; lane < kLanes; lane += kApart) {
            JAX_CANN_UNROLL
            for (int row = 0; row < kUsedRows; ++row) add(groups_[g], row, first + lane);
          }
        }
      }
    }
  }

 private:
  static constexpr int kWidth = S::kWidth, kRows = Locator<S>::kRows;
  struct Group {
    Ints slots[kRows];
    float terms[kRows][kLanes][kWidth];
  };

  Group groups_[S::kTileGroups];
};

// `dy` is 0 in spare lanes. Returns false, having added nothing, if the tile needs rows.h.
template <class S>
__attribute__((noinline)) bool scatter_one_channel(const Locator<S>& locator,
                                                   const TileGrid<S>& grid, const float* dy,
                                                   Range band, float* sums) {
  const BandRows<S> rows(locator, band);
  BoxTerms<S> terms;
  Floats total = {};
  const auto keep = [&](int64_t g, Ints corner, const Blend<S>& blend) JAX_CANN_INLINE_LAMBDA {
    prefetch(dy, g * kLanes + kStreamAhead);
    const Floats upstream = load(dy + g * kLanes);
    total += upstream;
    terms.keep(g, rows, corner, blend, upstream);
  };
  if (!for_each_box(locator, grid, keep) || !all(is_finite(total))) return false;
  terms.divert_spare_lanes(grid, band);
  if (weighs_one_row(locator)) {
    terms.template add_to<1, 1>(sums, grid);
  } else if (std::is_same_v<S, Bilinear> && grid.line_points() <= tuning::bands::kShortLinePoints) {
    // The next groups hold the neighbours below.
    terms.template add_to<4>(sums, grid);
  } else {
    terms.template add_to<1>(sums, grid);
  }
  return true;
}

}  // namespace jax_cann::JAX_CANN_ISA::grid_sample
