// A cloud's finite points, sorted into a lattice of cells so that a ball meets few of them.
#pragma once

#include <algorithm>
#include <cmath>

#include "base/memory.h"
#include "neighbours/span.h"
#include "simd/points.h"

namespace jax_cann::JAX_CANN_ISA {

class CloudCells {
 public:
  // Cells are at least `radius` wide, which is positive, and there are no more of them than points.
  CloudCells(const float* xyz, int64_t count, float radius)
      : stride_(count + kLanes), memory_((4 * stride_ + count + 2) * sizeof(float)) {
    measure(xyz, count, radius);
    const int64_t cells = sizes_[0] * sizes_[1] * sizes_[2];
    // A counting sort. Shifted by two, the counts end up as each cell's start.
    int32_t* const tally = starts();
    std::fill(tally, tally + cells + 2, 0);
    for_each_finite(xyz, count, [&](int64_t, const float* point) { ++tally[cell_of(point) + 2]; });
    for (int64_t cell = 0; cell < cells; ++cell) tally[cell + 2] += tally[cell + 1];
    for_each_finite(xyz, count, [&](int64_t index, const float* point) {
      const int64_t place = tally[cell_of(point) + 1]++;
      for (int axis = 0; axis < 3; ++axis)
        memory_.as<float>()[axis * stride_ + place] = point[axis];
      indices()[place] = static_cast<int32_t>(index);
    });
  }

  // Calls `body(places)` for runs of sorted points that cover the ball around a finite centre.
  template <class Body>
  JAX_CANN_INLINE void for_each_run(const float* centre, float radius, Body body) const {
    // Wide enough for every point that passes the test in float32.
    const double reach = radius * (1 + 0x1p-20);
    Range steps[3];
    for (int axis = 0; axis < 3; ++axis) {
      steps[axis] = {step_of(centre[axis] - reach, axis), step_of(centre[axis] + reach, axis) + 1};
    }
    for (int64_t z = steps[2].begin; z < steps[2].end; ++z) {
      for (int64_t y = steps[1].begin; y < steps[1].end; ++y) {
        const int32_t* line = starts() + (z * sizes_[1] + y) * sizes_[0];
        body(Range{line[steps[0].begin], line[steps[0].end]});
      }
    }
  }

  // Lanes past the last point hold anything.
  JAX_CANN_INLINE void load_at(int64_t place, Points& points) const {
    load_axes(memory_.as<float>() + place, stride_, points);
  }
  int32_t index_at(int64_t place) const { return indices()[place]; }

 private:
  void measure(const float* xyz, int64_t count, float radius) {
    float low[3] = {INFINITY, INFINITY, INFINITY}, high[3] = {-INFINITY, -INFINITY, -INFINITY};
    float samples[3][Span::kMostSamples];
    int sampled = 0;
    const int64_t step = most(count / Span::kMostSamples, 1);
    int64_t next = 0;
    for_each_finite(xyz, count, [&](int64_t index, const float* point) {
      if (index >= next && sampled < Span::kMostSamples) {
        for (int axis = 0; axis < 3; ++axis) samples[axis][sampled] = point[axis];
        ++sampled;
        // Uneven steps, or the samples of a depth image could all be of one column.
        next = sampled * step + (sampled * int64_t{2654435761} >> 8) % step;
      }
      JAX_CANN_UNROLL
      for (int axis = 0; axis < 3; ++axis) {
        low[axis] = min(point[axis], low[axis]);
        high[axis] = max(point[axis], high[axis]);
      }
    });
    for (int axis = 0; axis < 3; ++axis)
      spans_[axis] = Span(samples[axis], sampled, low[axis], high[axis], radius);
    double steps[3];
    for (double width = radius;; width *= 1.25) {
      per_width_ = 1 / width;
      for (int axis = 0; axis < 3; ++axis) {
        steps[axis] = std::floor(spans_[axis].length() * per_width_) + 1;
      }
      if (steps[0] * steps[1] * steps[2] <= count) break;
    }
    std::copy(steps, steps + 3, sizes_);
  }

  // Never decreases with the coordinate, which is all that a query relies on.
  JAX_CANN_INLINE int64_t step_of(double coordinate, int axis) const {
    return static_cast<int64_t>(spans_[axis].place_of(coordinate) * per_width_);
  }
  JAX_CANN_INLINE int64_t cell_of(const float* point) const {
    return (step_of(point[2], 2) * sizes_[1] + step_of(point[1], 1)) * sizes_[0] +
           step_of(point[0], 0);
  }

  int32_t* indices() const { return memory_.as<int32_t>() + 3 * stride_; }
  int32_t* starts() const { return memory_.as<int32_t>() + 4 * stride_; }

  int64_t stride_;
  Scratch memory_;  // the sorted x, y, z and indices, then each cell's start
  Span spans_[3];
  double per_width_;
  int64_t sizes_[3];
};

}  // namespace jax_cann::JAX_CANN_ISA
