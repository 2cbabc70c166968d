// When to copy a channels-first image with its channels last. That costs a pass over x. After it a
// tap is one run of memory, not a cache line for each channel.
#pragma once

#include "ops/grid_sample/slabs.h"
#include "ops/grid_sample/steepness.h"
#include "ops/grid_sample/survey.h"

namespace jax_cann::JAX_CANN_ISA {

// What differs between the two kernels.
struct Reader {
  bool writes_y;            // else it reads y
  bool streams;             // those writes
  int64_t volume_channels;  // from this many on, it reads any trilinear grid faster channels last
  bool has_blocks;          // for steep grids
};

// From this many reads for each pixel on, a pass over an image beats waiting for memory at each.
constexpr double kFewestColdReads = 0.25;
// A copy that stays in or near the first-level cache.
constexpr int64_t kSmallCopyBytes = 64 << 10;

// Under 8 channels gain only where nearly every point misses a cache: the last level, as down a
// large image, or else the first, if the copy is read often and a thread can keep it.
template <class S>
bool repays_few_channels(const GridSample& params, const Planner<S>& planner, int64_t bytes) {
  const bool is_kept = bytes > kSmallCopyBytes && bytes <= kSlabFloats * int64_t{sizeof(float)};
  const double fewest_reads = params.channels > 3 || S::kTaps > 4 ? 2 : 16;
  // Threads share a larger copy, which is slow between chiplets.
  const bool is_repaid =
      (is_kept || overflows_caches(2 * bytes)) && reads_per_pixel<S>(params) >= fewest_reads;
  if (is_repaid && !stays_near<S>(params, 1)) return true;
  return overflows_caches(bytes) && coherence(params, planner) < 0.125 &&
         !stays_near<S>(params, 32);
}

// Points that follow the rows share their cache lines, and gain only if gathers cost more.
template <class S>
bool has_dear_gathers(const GridSample& params, Reader reader) {
  const int64_t channels = params.channels;
  const double reads = reads_per_pixel<S>(params);
  // No group of so narrow an image is clear of its edges.
  const bool is_narrow = params.sizes[0] < 16;
  switch (S::kTaps) {
    case 4:
      return reader.writes_y && channels >= 2 * kLanes &&
             reads >= (is_narrow && channels % kLanes == 0 ? 4 : 14);
    case 8:
      return channels >= reader.volume_channels && reads >= 2;
    case 16:
      return reads >= 4 && (is_narrow || channels >= 2 * kLanes);
    default:
      return S::kTaps > 16;
  }
}

template <class S>
bool is_worth_repacking(const GridSample& params, const Planner<S>& planner, Reader reader) {
  constexpr int64_t kLargestCopyBytes = 64 << 20;
  const int64_t channels = params.channels, pixel_bytes = round_up(channels, 4) * sizeof(float);
  if (params.x_channel_last || channels < 3) return false;
  const double reads = reads_per_pixel<S>(params);
  const bool streams_in_cheaply = channels <= 16 && channels * params.pixels <= kSlabFloats &&
                                  overflows_caches(params.x_bytes());
  if (reads < (streams_in_cheaply ? kFewestColdReads : S::kTaps == 1 ? 0.6 : 1)) return false;
  if (reads < 1 && coverage(params, planner) < 0.5) return false;
  if (pixel_bytes > kLargestCopyBytes / params.pixels) return false;
  const int64_t bytes = pixel_bytes * params.pixels;
  if (reader.has_blocks && steepness_of<S>(params, planner.axes(), 0) != Steepness::kNone)
    return false;
  if (channels < 8) return repays_few_channels(params, planner, bytes);
  if (has_dear_gathers<S>(params, reader)) return true;
  if (S::kTaps <= 4 && reads < 6) {
    // A few taps are cheap to gather from the first-level cache.
    if (bytes <= kSmallCopyBytes || (channels < 32 && stays_near<S>(params, 32))) return false;
  }
  return coherence(params, planner) < kFollowsRows;
}

}  // namespace jax_cann::JAX_CANN_ISA
