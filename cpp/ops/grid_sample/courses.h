// The orders in which pipeline.h takes groups of points. `first_of(group)` is a group's first
// point. Past the last group it guesses at the next course, for prefetches, and `exact_first_of`
// does not.
#pragma once

#include "base/memory.h"
#include "ops/grid_sample/plan.h"

namespace jax_cann::JAX_CANN_ISA {

constexpr int64_t kGuessedPoints = 512;

// A vector of points or more, in order. The last group overlaps the one before.
struct StraightCourse {
  int64_t points;

  int64_t groups() const { return ceil_div(points, kLanes); }
  int64_t first_of(int64_t group) const { return group * kLanes; }
  int64_t exact_first_of(int64_t group) const { return least(first_of(group), points - kLanes); }
};

// Down the columns of a rectangle of the grid, a cache line of y wide.
class ColumnCourse {
 public:
  static constexpr int64_t kMostLines = 8, kMostColumns = 2048;
  static constexpr int64_t kColumnWidth = kCacheLine / sizeof(float);

  // It is a column wide or more. The next rectangle is `to_next` points further on.
  ColumnCourse(int64_t lines, int64_t columns, int64_t line_points, int64_t to_next) {
    constexpr int64_t kAcross = kColumnWidth / kLanes;
    int32_t column[kMostLines * kAcross];
    for (int i = 0; i < kMostLines * kAcross; ++i)
      column[i] = static_cast<int32_t>(i / kAcross * line_points + i % kAcross * kLanes);
    for (int64_t left = 0; left < columns; left += kColumnWidth, groups_ += lines * kAcross) {
      const auto shift = static_cast<int32_t>(least(left, columns - kColumnWidth));
      for (int i = 0; i < kMostLines * kAcross; ++i) firsts_[groups_ + i] = column[i] + shift;
    }
    for (int64_t i = 0; i < kGuessedPoints / kLanes; ++i)
      firsts_[groups_ + i] = static_cast<int32_t>(firsts_[least(i, groups_ - 1)] + to_next);
  }

  int64_t groups() const { return groups_; }
  int64_t first_of(int64_t group) const { return firsts_[group]; }
  int64_t exact_first_of(int64_t group) const { return first_of(group); }

 private:
  int64_t groups_ = 0;
  int32_t firsts_[(kMostLines * kMostColumns + kGuessedPoints) / kLanes];
};

}  // namespace jax_cann::JAX_CANN_ISA
