// When to copy a channels-first image with its channels last. That costs a pass over x. After it a
// tap is one run of memory, not a cache line for each channel.
#pragma once

#include <cstdlib>

#include "ops/grid_sample/planner.h"
#include "ops/grid_sample/steepness.h"

namespace jax_cann::JAX_CANN_ISA {

// What differs between the two kernels.
struct Reader {
  bool writes_y;            // else it reads y
  bool streams;             // those writes
  int64_t volume_channels;  // from this many on, it reads any trilinear grid faster channels last
  bool has_blocks;          // for steep grids
};

// The share of points that lie next to the one before, at a sample of places in the grid.
template <class S>
double coherence(const GridSample& params, const Planner<S>& planner) {
  constexpr int kSamples = 8, kPointsEach = 16, kNearPixels = 16;
  int near = 0, pairs = 0;
  for (int sample = 0; sample < kSamples; ++sample) {
    const int64_t entry = params.x_batch.entries() / kSamples * sample;
    const int64_t first = params.points / (2 * kSamples + 1) * (2 * sample + 1);
    const Range points = Range{0, params.points}.from(first, kPointsEach);
    Weights<S> groups[kPointsEach / kLanes];
    planner.plan(entry, points, groups);
    const auto corner = [&](int64_t i) -> int64_t { return groups[i / kLanes].corner[i % kLanes]; };
    for (int64_t i = 1; i < points.size(); ++i, ++pairs) {
      near += std::abs(corner(i) - corner(i - 1)) <= kNearPixels;
    }
  }
  return pairs == 0 ? 1 : static_cast<double>(near) / pairs;
}

template <class S>
bool is_worth_repacking(const GridSample& params, const Planner<S>& planner, Reader reader) {
  constexpr int64_t kSmallImageBytes = 64 << 10, kLargestImageBytes = 64 << 20;
  const int64_t channels = params.channels, pixel_bytes = round_up(channels, 4) * sizeof(float);
  const double reads = static_cast<double>(params.points) * params.x_batch.sharers() * S::kTaps;
  if (params.x_channel_last || channels < 3 || reads < params.pixels) return false;
  if (pixel_bytes > kLargestImageBytes / params.pixels) return false;
  // A few taps are cheap to gather from planes in or near the first-level cache.
  if (S::kTaps <= 4 && pixel_bytes * params.pixels <= kSmallImageBytes &&
      reads < 6.0 * params.pixels)
    return false;
  if (reader.has_blocks && steepness_of<S>(params, planner.axes(), 0) != Steepness::kNone)
    return false;
  // A few channels gain only where nearly every point misses the caches, as down a large image.
  if (channels < 8)
    return overflows_caches(pixel_bytes * params.pixels) && coherence(params, planner) < 0.125;
  // Points that follow the rows share their cache lines, and gain only if gathers cost more.
  const bool has_many_taps =
      S::kTaps > 16 ||
      (S::kTaps == 8 && channels >= reader.volume_channels && reads >= 2.0 * params.pixels);
  return has_many_taps || coherence(params, planner) < 0.75;
}

}  // namespace jax_cann::JAX_CANN_ISA
