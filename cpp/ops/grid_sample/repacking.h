// When and how to copy a channels-first image with its channels last. That costs a pass over x.
// After it a tap is one run of memory, not a cache line for each channel.
#pragma once

#include <cmath>
#include <cstdlib>

#include "base/memory.h"
#include "ops/grid_sample/planner.h"
#include "ops/grid_sample/steepness.h"
#include "ops/grid_sample/view.h"

namespace jax_cann::JAX_CANN_ISA {

// What differs between the two kernels.
struct Reader {
  bool writes_y;            // else it reads y
  bool streams;             // those writes
  int64_t volume_channels;  // from this many on, it reads any trilinear grid faster channels last
  bool has_blocks;          // for steep grids
};

// The most that one thread repacks for itself.
constexpr int64_t kSlabFloats = 3 << 18;
// From this many reads for each pixel on, a pass over an image beats waiting for memory at each.
constexpr double kFewestColdReads = 0.25;
// The least coherence of points that share their cache lines.
constexpr double kFollowsRows = 0.75;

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

template <class S>
bool is_worth_repacking(const GridSample& params, const Planner<S>& planner, Reader reader) {
  constexpr int64_t kSmallImageBytes = 64 << 10, kLargestImageBytes = 64 << 20;
  const int64_t channels = params.channels, pixel_bytes = round_up(channels, 4) * sizeof(float);
  if (params.x_channel_last || channels < 3) return false;
  const double reads = reads_per_pixel<S>(params);
  const int64_t values = channels * params.pixels;
  const bool streams_in_cheaply =
      channels <= 16 && values <= kSlabFloats &&
      overflows_caches(params.x_batch.slices() * values * size_of(params.x.dtype));
  if (reads < (streams_in_cheaply ? kFewestColdReads : 1)) return false;
  if (reads < 1 && coverage(params, planner) < 0.5) return false;
  if (pixel_bytes > kLargestImageBytes / params.pixels) return false;
  // A few taps are cheap to gather from planes in or near the first-level cache.
  if (S::kTaps <= 4 && pixel_bytes * params.pixels <= kSmallImageBytes && reads < 6) return false;
  if (reader.has_blocks && steepness_of<S>(params, planner.axes(), 0) != Steepness::kNone)
    return false;
  // A few channels gain only where nearly every point misses a cache: the last level, as down a
  // large image, or else the first, if the copy is read often and a thread can keep it.
  if (channels < 8) {
    const int64_t bytes = pixel_bytes * params.pixels;
    const bool is_kept = bytes > kSmallImageBytes && bytes <= kSlabFloats * int64_t{sizeof(float)};
    const bool is_repaid = (channels > 3 || S::kTaps > 4) && reads >= 2;
    return (overflows_caches(bytes) || (is_kept && is_repaid)) &&
           coherence(params, planner) < 0.125;
  }
  // Points that follow the rows share their cache lines, and gain only if gathers cost more.
  const bool has_many_taps =
      S::kTaps > 16 || (S::kTaps == 8 && channels >= reader.volume_channels && reads >= 2);
  return has_many_taps || coherence(params, planner) < kFollowsRows;
}

// The part of a slab's work that one copy of it serves.
struct Portion {
  int64_t number = 0;
  int64_t count = 1;

  Range of(int64_t items) const { return {items * number / count, items * (number + 1) / count}; }
};

// Repacks x a slab of images at a time, and calls `body(slab, portion, team, copy_of)` while the
// slab is still in the cache. `team` are the threads that may read it, and `copy_of(image)` finds
// an image in it.
template <class Body>
void for_each_repacked_slab(const GridSample& params, double cycles_to_read, const Workers& workers,
                            const Body& body) {
  constexpr int64_t kPixelsPerPiece = 512;
  const int64_t channels = params.channels, pixels = params.pixels;
  const int64_t stride = round_up(channels, 4), floats = pixels * stride;
  const int64_t images = params.x_batch.slices(), pieces = ceil_div(pixels, kPixelsPerPiece);

  const auto repack = [&](Range chosen, int64_t slab_size, Portion portion, const Workers& team) {
    const Scratch scratch((least(slab_size, chosen.size()) * floats + kTileSlack) * sizeof(float));
    for_each_piece(chosen, slab_size, [&](Range slab) {
      const auto start = [&](int64_t image) {
        return scratch.as<float>() + (image - slab.begin) * floats;
      };
      team.for_each(
          slab.size() * pieces, least(pixels, kPixelsPerPiece) * channels, [&](int64_t item) {
            const int64_t image = slab.begin + item / pieces;
            const int64_t pixel = item % pieces * kPixelsPerPiece;
            const Region region = {{0, channels}, Range{0, pixels}.from(pixel, kPixelsPerPiece)};
            read_rows(image_of(params.x, image, channels, pixels, false), region,
                      start(image) + pixel * stride, stride);
          });
      body(slab, portion, team,
           [&](int64_t image) { return Image{{start(image), DType::kFloat32}, 1, stride}; });
    });
  };

  // A thread keeps a small copy to itself, because lines move slowly between two chiplets' caches.
  // Of the images that are left over, each thread makes its own copy if that is cheap. Threads
  // share the others, and large ones so that the last-level cache holds them.
  const Workers alone(1, nullptr);
  const double cycles_each = floats + cycles_to_read;
  const int threads = workers.threads_for(images * cycles_each);
  const int64_t left_over = images < 8 * threads ? images % threads : 0;
  const Range rest = {floats > kSlabFloats ? 0 : images - left_over, images};
  workers.for_ranges(rest.begin, cycles_each, [&](Range own) { repack(own, 1, {}, alone); });
  if (rest.size() == 0) return;
  const int64_t copies = threads / rest.size();
  const bool is_cheap =
      copies * rest.size() == threads && (copies <= 2 || copies * floats <= cycles_to_read);
  if (floats > kSlabFloats || !is_cheap)
    return repack(rest, most(kSlabFloats / floats, 1), {}, workers);
  workers.for_each(rest.size() * copies, floats + cycles_to_read / copies, [&](int64_t task) {
    repack(rest.from(rest.begin + task / copies, 1), 1, {task % copies, copies}, alone);
  });
}

}  // namespace jax_cann::JAX_CANN_ISA
