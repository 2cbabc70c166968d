// Adding a tile's share of the gradient in x, for an image of two to four channels. A pixel's sums
// are a quad, so one addition can serve two neighbouring taps.
#pragma once

#include "ops/grid_sample/kernels/grad_x/boxes.h"
#include "ops/grid_sample/kernels/view.h"
#include "simd/runs.h"

namespace jax_cann::JAX_CANN_ISA::grid_sample {

// Collects a tile's boxes, and then adds dy to them.
template <class S>
class NarrowBoxes {
 public:
  // Only the first `points` lanes count.
  JAX_CANN_INLINE void keep(uint64_t g, const BandRows<S>& band, Ints corner, const Blend<S>& blend,
                            int64_t points, const float* sums) {
    float* const group = groups_ + g * kGroupFloats;
    Mask touches = {};
    JAX_CANN_UNROLL
    for (int row = 0; row < kRows; ++row) {
      touches |= band.touches(corner, row);
      float* const slots = group + kSlots + row * kLanes;
      write_as(slots, band.first_pixel(corner, row, g) * 4);
      store(group + kRowWeights + row * kLanes, blend.row(row));
      JAX_CANN_UNROLL
      for (int lane = 3; lane < kLanes; lane += 4)
        prefetch<Cache::kSecond>(sums, read_as<int32_t>(slots + lane));
    }
    JAX_CANN_UNROLL
    for (int k = 0; k < kWidth; ++k) store(group + k * kLanes, blend.column(k));
    touches &= lane_numbers() < static_cast<int32_t>(points);
    touching_[g / kTeam] |= touches & 1 << g % kTeam;
  }

  // A neighbour's additions overlap a point's, and would wait for its stores to land. So a team of
  // groups takes turns, a lane at a time.
  template <int kUsedRows = Locator<S>::kRows>
  JAX_CANN_INLINE void add_to(float* sums, const TileGrid<S>& grid, const View dy) const {
    const float* const coordinates = grid.coordinates();
    for (int64_t first = 0, points = grid.count(); first * kLanes < points; first += kTeam) {
      for (int64_t lane = 0; lane < kLanes; ++lane) {
        const int64_t point = first * kLanes + lane * kTeam;
        if (!dy.is_staged)
          prefetch_run<Cache::kSecond>(dy.data, (S::kTilePoints + point) * dy.stride, 4 * kTeam);
        prefetch_run<Cache::kSecond>(coordinates, S::kAxes * (kToLaterTile<S> + point),
                                     S::kAxes * kTeam);
        const float* boxes = groups_ + first * kGroupFloats + lane;
        const float* upstream = dy.data + (first * kLanes + lane) * dy.stride;
        // Or the compiler keeps pointers for each member, and spills them.
        asm("" : "+r"(boxes), "+r"(upstream));
        const auto add = [&](int64_t member) JAX_CANN_INLINE_LAMBDA {
          add_point<kUsedRows>(boxes + member * kGroupFloats,
                               upstream + member * kLanes * dy.stride, sums);
        };
        uint32_t members = touching_[first / kTeam][lane];
        if (kRows <= 4 && members == (1u << kTeam) - 1) {
          JAX_CANN_UNROLL
          for (int member = 0; member < kTeam; ++member) add(member);
          continue;
        }
        for (; members != 0; members &= members - 1) add(__builtin_ctz(members));
      }
    }
  }

 private:
  static constexpr int kWidth = S::kWidth, kRows = Locator<S>::kRows;
  static constexpr int kRuns = kWidth / kQuadsPerRun, kTeam = least(8, S::kTileGroups);
  // A group is a vector for each column's weight, each row's weight, and each row's place in the
  // sums, so that one pointer reaches all of a lane.
  static constexpr int kRowWeights = kWidth * kLanes, kSlots = kRowWeights + kRows * kLanes,
                       kGroupFloats = kSlots + kRows * kLanes;

  template <int kUsedRows>
  static JAX_CANN_INLINE void add_point(const float* box, const float* upstream, float* sums) {
    Run terms[kRuns];
    JAX_CANN_UNROLL
    for (int i = 0; i < kRuns; ++i)
      terms[i] = repeat_quad(upstream) * splat_quads(box + i * kQuadsPerRun * kLanes, kLanes);
    JAX_CANN_UNROLL
    for (int row = 0; row < kUsedRows; ++row) {
      float* sum = sums + read_as<int32_t>(box + kSlots + row * kLanes);
      const Run weight = box[kRowWeights + row * kLanes] - Run{};
      JAX_CANN_UNROLL
      for (int i = 0; i < kRuns; ++i, sum += kRunLanes)
        write_as(sum, mul_add(terms[i], weight, read_as<Run>(sum)));
    }
  }

  // For each team and lane, a bit for each member whose box touches the band.
  Ints touching_[S::kTileGroups / kTeam] = {};
  alignas(Floats) float groups_[S::kTileGroups * kGroupFloats];
};

// Whether these rows are all finite, and not near overflow. Staged ones are padded to quads.
JAX_CANN_INLINE bool are_finite(const View rows, int64_t points, int64_t channels) {
  const int64_t count = points * rows.stride;
  Floats totals[4] = {};
  int64_t i = 0;
  for (; i + 4 * kLanes <= count; i += 4 * kLanes) {
    JAX_CANN_UNROLL
    for (int k = 0; k < 4; ++k) totals[k] += load(rows.data + i + k * kLanes);
  }
  for (; i < count; i += kLanes) totals[0] += load_first(rows.data + i, count - i);
  const Mask is_channel =
      (lane_numbers() & 3) < static_cast<int32_t>(rows.is_staged ? channels : 4);
  return all(is_finite(keep_where(is_channel, (totals[0] + totals[1]) + (totals[2] + totals[3]))));
}

// Returns false, having added nothing, if the tile needs rows.h.
template <class S>
__attribute__((noinline)) bool scatter_as_quads(const Locator<S>& locator, const TileGrid<S>& grid,
                                                const View dy, int64_t channels, Range band,
                                                float* sums) {
  const BandRows<S> rows(locator, band);
  const int64_t points = grid.count();
  NarrowBoxes<S> boxes;
  const auto keep = [&](int64_t g, Ints corner, const Blend<S>& blend) JAX_CANN_INLINE_LAMBDA {
    boxes.keep(g, rows, corner, blend, points - g * kLanes, sums);
  };
  if (!are_finite(dy, points, channels)) return false;
  if (!for_each_box(locator, grid, keep)) return false;
  weighs_one_row(locator) ? boxes.template add_to<1>(sums, grid, dy) : boxes.add_to(sums, grid, dy);
  return true;
}

}  // namespace jax_cann::JAX_CANN_ISA::grid_sample
