// What the kernels that read x are handed.
#pragma once

#include "ops/grid_sample/geometry/locator.h"
#include "ops/grid_sample/kernels/view.h"

namespace jax_cann::JAX_CANN_ISA::grid_sample {

// One image of x, as given or packed with its channels last.
struct Source : Image {
  // Below this pixel, a vector that starts at any channel ends inside the array.
  uint32_t safe_pixels;
};

// Images that follow each other in x, as given.
inline Source source_in_x(const GridSample& params, Range images) {
  const int64_t channels = params.channels, pixels = params.pixels;
  const int64_t unsafe = channels % kLanes == 0 ? 0 : ceil_div(kLanes, channels);
  const int64_t left = (params.x_batch.slices() - images.begin) * pixels;
  return {image_of(params.x, images.begin, channels, pixels, params.x_channel_last),
          static_cast<uint32_t>(most(least(left - unsafe, images.size() * pixels), 0))};
}

// What a kernel works on: one entry of the batch.
template <class S>
struct Job {
  const GridSample& params;
  const Locator<S>& locator;
  int64_t entry;
  Source x;
  Image y;

  bool takes(Path path) const { return params.plan.has(path); }
};

}  // namespace jax_cann::JAX_CANN_ISA::grid_sample
