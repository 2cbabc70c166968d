// The part of one axis that a cloud fills, with its wide gaps closed. Cells laid over the whole
// extent would be few and crowded, if one point or a second cluster lay far away.
#pragma once

#include <algorithm>
#include <cmath>
#include <functional>

#include "simd/vector.h"

namespace jax_cann::JAX_CANN_ISA {

class Span {
 public:
  static constexpr int kMostSamples = 64;

  Span() = default;
  // The cloud reaches from `low` to `high`. Sorts `samples`, which are some of its coordinates.
  Span(float* samples, int count, double low, double high, double radius) {
    if (count == 0) return;
    std::sort(samples, samples + count);
    const double widest = std::fmax(widest_kept_gap(samples, count), 4 * radius),
                 margin = widest / 8;
    double start = std::fmax(samples[0] - margin, low);
    for (int i = 1; i < count; ++i) {
      if (double{samples[i]} - samples[i - 1] <= widest) continue;
      add(start, samples[i - 1] + margin);
      start = samples[i] - margin;
    }
    add(start, std::fmin(samples[count - 1] + margin, high));
  }

  double length() const { return place_of(INFINITY); }

  // From 0 to `length()`. It never decreases with the coordinate.
  JAX_CANN_INLINE double place_of(double coordinate) const {
    double place = clamp(coordinate - starts_[0], 0.0, lengths_[0]);
    for (int i = 1; i < pieces_; ++i) place += clamp(coordinate - starts_[i], 0.0, lengths_[i]);
    return place;
  }

 private:
  static constexpr int kMostPieces = 8, kStep = 4;

  // About the extent that the samples would have at their usual density.
  static double widest_kept_gap(const float* sorted, int count) {
    if (count <= kMostPieces) return INFINITY;
    double gaps[kMostSamples];
    const auto widest = [&](int step, int rank) {
      for (int i = step; i < count; ++i) gaps[i - step] = double{sorted[i]} - sorted[i - step];
      std::nth_element(gaps, gaps + rank, gaps + count - step, std::greater<>());
      return gaps[rank];
    };
    const double usual = widest(kStep, (count - kStep) / 2) * count / kStep;
    return std::fmax(usual, widest(1, kMostPieces - 1));
  }

  void add(double start, double end) {
    starts_[pieces_] = start;
    lengths_[pieces_++] = end - start;
  }

  int pieces_ = 0;
  double starts_[kMostPieces] = {};
  double lengths_[kMostPieces] = {};
};

}  // namespace jax_cann::JAX_CANN_ISA
