// Copying a channels-first image with its channels last, for the threads that then read it.
#pragma once

#include "base/memory.h"
#include "ops/grid_sample/view.h"

namespace jax_cann::JAX_CANN_ISA {

// The most that one thread repacks for itself.
constexpr int64_t kSlabFloats = 3 << 18;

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
void for_each_repacked_slab(const GridSample& params, double cycles_to_read, bool is_read_in_order,
                            const Workers& workers, const Body& body) {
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
  // If it would read all of an image that is left over, it makes its own copy where that is cheap.
  // Threads share the others, and large ones so that the last-level cache holds them.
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
  if (floats > kSlabFloats || is_read_in_order || !is_cheap)
    return repack(rest, most(kSlabFloats / floats, 1), {}, workers);
  workers.for_each(rest.size() * copies, floats + cycles_to_read / copies, [&](int64_t task) {
    repack(rest.from(rest.begin + task / copies, 1), 1, {task % copies, copies}, alone);
  });
}

}  // namespace jax_cann::JAX_CANN_ISA
