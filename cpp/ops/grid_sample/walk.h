// Hands out tiles of points to threads, for the two kernels that read x. Tiles start at fixed
// points and are independent, so how the work is split never changes a result.
#pragma once

#include <cstdlib>

#include "base/memory.h"
#include "ops/grid_sample/lookahead.h"
#include "ops/grid_sample/view.h"

namespace jax_cann::JAX_CANN_ISA {

// One image of x, as given or repacked with its channels last.
struct Source : Image {
  // Below this pixel, a vector that starts at any channel ends inside the array.
  uint32_t safe_pixels;
};

// What a kernel works on: one entry of the batch.
template <class S>
struct Job {
  const GridSample& params;
  const Planner<S>& planner;
  int64_t entry;
  Source x;
  Image y;
};

inline Image y_of(const GridSample& params, int64_t entry, bool streams = false) {
  return image_of(params.y, params.y_batch.slice_of(entry), params.channels, params.points,
                  params.y_channel_last, streams);
}

// Whether, at a sample of places in the grid, most points lie next to the one before.
template <class S>
bool is_coherent(const GridSample& params, const Planner<S>& planner) {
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
  return 4 * near >= 3 * pairs;
}

// What differs between the two kernels.
struct Reader {
  bool streams;             // its writes to y
  int64_t volume_channels;  // from this many on, it reads any trilinear grid faster channels last
};

// Repacking costs a pass over x. After it a tap is one run of memory, not a cache line for each
// channel. Points that follow the rows share those lines anyway, and gain nothing, except in a
// volume, where gathering their many taps is the larger cost.
template <class S>
bool is_worth_repacking(const GridSample& params, const Planner<S>& planner, Reader reader) {
  constexpr int64_t kLargestImageBytes = int64_t{64} << 20;
  if (params.x_channel_last || params.channels < 8) return false;
  if (round_up(params.channels, 4) > kLargestImageBytes / 4 / params.pixels) return false;
  const double reads = static_cast<double>(params.points) * params.x_batch.sharers() * S::kTaps;
  if (S::kTaps == 8 && params.channels >= reader.volume_channels && reads >= 2.0 * params.pixels)
    return true;
  return reads >= params.pixels && (S::kTaps > 16 || !is_coherent(params, planner));
}

// Calls `body(job, points)` on runs of whole tiles that cover the batch.
template <class S, class Body>
void for_each_run(const GridSample& params, Reader reader, const Workers& workers,
                  const Body& body) {
  const Planner<S> planner(params);
  const int64_t channels = params.channels, pixels = params.pixels;
  const int64_t images = params.x_batch.slices(), sharers = params.x_batch.sharers();
  const int64_t tiles = ceil_div(params.points, S::kTilePoints);
  const double cycles_per_tile =
      least(params.points, S::kTilePoints) * (4 + 0.3 * S::kTaps * (channels + 1));

  const auto walk = [&](Range slab, auto source_of) {
    workers.for_ranges(slab.size() * sharers * tiles, cycles_per_tile, [&](Range range) {
      Planner<S> aimed = planner;
      for_each_run_of(range, tiles, [&](int64_t visit, Range run) {
        const int64_t image = slab.begin + visit / sharers;
        const int64_t entry = params.x_batch.entry_of(image, visit % sharers);
        const Range points = {run.begin * S::kTilePoints,
                              least(run.end * S::kTilePoints, params.points)};
        if (tiles > 2) aimed.look_ahead(pixels_ahead(params, planner, entry, points));
        body(Job<S>{params, aimed, entry, source_of(image), y_of(params, entry, reader.streams)},
             points);
      });
    });
  };
  const auto given = [&](int64_t image) {
    return image_of(params.x, image, channels, pixels, params.x_channel_last);
  };

  if (!is_worth_repacking(params, planner, reader)) {
    const int64_t unsafe = channels % kLanes == 0 ? 0 : ceil_div(kLanes, channels);
    return walk({0, images}, [&](int64_t image) {
      const int64_t safe = most(least((images - image) * pixels - unsafe, pixels), 0);
      return Source{given(image), static_cast<uint32_t>(safe)};
    });
  }

  // A slab of images is repacked, then sampled while it is still in the cache.
  constexpr int64_t kSlabFloats = 1 << 20, kPixelsPerPiece = 512;
  const int64_t stride = round_up(channels, 4), pieces = ceil_div(pixels, kPixelsPerPiece);
  const int64_t slab_size = least(most(kSlabFloats / (pixels * stride), 1), images);
  const Scratch scratch((slab_size * pixels * stride + kTileSlack) * sizeof(float));
  for (int64_t first = 0; first < images; first += slab_size) {
    const Range slab = Range{0, images}.from(first, slab_size);
    const auto packed = [&](int64_t image) {
      return scratch.as<float>() + (image - first) * pixels * stride;
    };
    workers.for_each(
        slab.size() * pieces, least(pixels, kPixelsPerPiece) * channels, [&](int64_t item) {
          const int64_t image = first + item / pieces;
          const int64_t pixel = item % pieces * kPixelsPerPiece;
          const Region region = {{0, channels}, Range{0, pixels}.from(pixel, kPixelsPerPiece)};
          read_rows(given(image), region, packed(image) + pixel * stride, stride);
        });
    walk(slab, [&](int64_t image) {
      return Source{{{packed(image), DType::kFloat32}, 1, stride}, static_cast<uint32_t>(pixels)};
    });
  }
}

}  // namespace jax_cann::JAX_CANN_ISA
