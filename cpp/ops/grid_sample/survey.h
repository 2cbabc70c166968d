// What a sample of the grid says of its order, for choosing a way to read x.
#pragma once

#include <cmath>
#include <cstdlib>

#include "ops/grid_sample/planner.h"

namespace jax_cann::JAX_CANN_ISA {

constexpr int kSurveyPlaces = 8;
// The least coherence of points that share their cache lines.
constexpr double kFollowsRows = 0.75;

// Calls `body(entry, point)` for places spread over the batch and the grid.
template <class Body>
void for_each_place(const GridSample& params, Body body) {
  for (int place = 0; place < kSurveyPlaces; ++place) {
    body(params.x_batch.entries() / kSurveyPlaces * place,
         params.points / (2 * kSurveyPlaces + 1) * (2 * place + 1));
  }
}

// At how many places `holds(axis, pixels)` for every axis, where `pixels` lead from a point to the
// one `step` further on.
template <class S, class Holds>
int places_moving(const GridSample& params, int64_t step, Holds holds) {
  if (params.x_batch.entries() == 0 || params.points == 0) return 0;
  int count = 0;
  for_each_place(params, [&](int64_t entry, int64_t point) {
    const int64_t later = least(point + step, params.points - 1);
    bool is_held = true;
    for (int i = 0; i < S::kAxes; ++i) {
      const float move =
          coordinate_of<S>(params, entry, later, i) - coordinate_of<S>(params, entry, point, i);
      is_held &= holds(i, move * axis_of(params, i).scale);
    }
    count += is_held;
  });
  return count;
}

template <class S, class Holds>
bool mostly_moves(const GridSample& params, int64_t step, Holds holds) {
  return 2 * places_moving<S>(params, step, holds) > kSurveyPlaces;
}

// Whether points `step` apart lie within a few lines, which the first-level cache keeps. In a small
// image, random points must not pass for such.
template <class S>
bool stays_near(const GridSample& params, int64_t step) {
  return mostly_moves<S>(params, step, [&](int axis, float pixels) {
    return axis == 0 || 8 * std::abs(pixels) < least(params.sizes[axis], 64);
  });
}

// Whether most groups could be windows.
template <class S>
bool is_flow(const GridSample& params) {
  constexpr int kStep = 4;
  return mostly_moves<S>(params, kStep, [](int axis, float pixels) {
    return std::abs(pixels - (axis == 0 ? kStep : 0)) < 0.55f;
  });
}

// The share of points that lie next to the one before.
template <class S>
double coherence(const GridSample& params, const Planner<S>& planner) {
  constexpr int kPointsEach = 16, kNearPixels = 16;
  int near = 0, pairs = 0;
  for_each_place(params, [&](int64_t entry, int64_t first) {
    const Range points = Range{0, params.points}.from(first, kPointsEach);
    Weights<S> groups[kPointsEach / kLanes];
    planner.plan(entry, points, groups);
    const auto corner = [&](int64_t i) -> int64_t { return groups[i / kLanes].corner[i % kLanes]; };
    for (int64_t i = 1; i < points.size(); ++i, ++pairs) {
      near += std::abs(corner(i) - corner(i - 1)) <= kNearPixels;
    }
  });
  return pairs == 0 ? 1 : static_cast<double>(near) / pairs;
}

// The share of an image that a box around its points takes up, in a sample of the batch.
template <class S>
double coverage(const GridSample& params, const Planner<S>& planner) {
  constexpr int kEntries = 4, kPointsEach = 16;
  // Such steps spread evenly over lines of any length.
  constexpr double kGoldenStep = 0.618034;
  double total = 0;
  for (int sample = 0; sample < kEntries; ++sample) {
    const int64_t entry = params.x_batch.entries() / kEntries * sample;
    double share = 1;
    for (int i = 0; i < S::kAxes; ++i) {
      const Axis& axis = planner.axes()[i];
      Floats low = splat(axis.last), high = {};
      for (int k = 0; k < kPointsEach; ++k) {
        const auto point = static_cast<int64_t>(std::fmod(k * kGoldenStep, 1) * params.points);
        const Floats pixel = to_pixel(axis, splat(coordinate_of<S>(params, entry, point, i)));
        low = min(pixel, low);
        high = max(pixel, high);
      }
      share *= std::fmax(std::fmin(high[0], axis.last) - std::fmax(low[0], 0) + 1, 0) / axis.size;
    }
    total += share;
  }
  return total / kEntries;
}

}  // namespace jax_cann::JAX_CANN_ISA
