// Copying a channels-first image with its channels last, for the threads that then read it.
#pragma once

#include <functional>

#include "base/memory.h"
#include "ops/grid_sample/kernels/view.h"

namespace jax_cann::JAX_CANN_ISA::grid_sample {

// Packs a few images at a time, and calls `body(images, copy, team)` while they are still in the
// cache. `team` are the threads that may read them.
inline void for_each_packing(const GridSample& params, double cycles_to_read,
                             const Workers& workers,
                             const std::function<void(Range, const Image&, const Workers&)>& body) {
  using namespace tuning::packed;
  const int64_t channels = params.channels, pixels = params.pixels;
  const int64_t stride = round_up(channels, 4), floats = pixels * stride;
  const int64_t images = params.x_batch.slices(), pieces = ceil_div(pixels, kPiecePixels);

  const auto pack = [&](Range chosen, int64_t at_once, const Workers& team) {
    const Scratch scratch((least(at_once, chosen.size()) * floats + kTileSlack) * sizeof(float));
    for_each_piece(chosen, at_once, [&](Range some) {
      team.for_each(
          some.size() * pieces, least(pixels, kPiecePixels) * channels, [&](int64_t item) {
            const int64_t image = some.begin + item / pieces, pixel = item % pieces * kPiecePixels;
            const Region region = {{0, channels}, Range{0, pixels}.from(pixel, kPiecePixels)};
            read_rows(image_of(params.x, image, channels, pixels, false), region,
                      scratch.as<float>() + (image - some.begin) * floats + pixel * stride, stride);
          });
      body(some, {{scratch.as<float>(), DType::kFloat32}, 1, stride}, team);
    });
  };

  // A thread keeps a small copy to itself, because lines move slowly between two chiplets' caches.
  // Threads share the images that are left over, and large ones so that the last-level cache holds
  // them.
  const Workers alone(1, nullptr);
  const double cycles_each = floats + cycles_to_read;
  const int threads = workers.threads_for(images * cycles_each);
  const int64_t left_over = images < kImagesPerThread * threads ? images % threads : 0;
  const Range rest = {floats > kOwnFloats ? 0 : images - left_over, images};
  workers.for_ranges(rest.begin, cycles_each, [&](Range own) { pack(own, 1, alone); });
  if (rest.size() > 0) pack(rest, most(kOwnFloats / floats, 1), workers);
}

}  // namespace jax_cann::JAX_CANN_ISA::grid_sample
