// The paths that pick a tile's inner loops, and what it prefetches. A group of points that does
// not suit its path falls back within the tile.
#pragma once

#include <cmath>

#include "base/memory.h"
#include "ops/grid_sample/dispatch/choice.h"
#include "ops/grid_sample/geometry/axes.h"
#include "ops/grid_sample/geometry/survey.h"

namespace jax_cann::grid_sample {

// Whether a line of the image holds a row of taps, and a float each pixel's position.
inline bool fits_boxes(const Choice& call) {
  return call.sizes[0] >= call.width() && call.longest_axis() <= kLargestBoxedSize;
}

struct TapPrefetch {
  static bool supports(const Choice& call) {
    return call.reads_x() && call.has_tiles() && !call.has(Path::kLattice) &&
           !call.has(Path::kPacked);
  }
  // Where the grid shrinks an x that comes from memory, or reads it here and there.
  static bool pays(const Choice& call) {
    using namespace tuning::tap_prefetch;
    const auto is_short = [](int, float pixels) { return std::abs(pixels) < kLeastStepPixels; };
    return comes_from_memory(call) &&
           kPixelsPerPoint * call.points * call.x_batch.sharers() <= call.pixels &&
           !survey::mostly_moves(call, 1, is_short);
  }

 private:
  // Whether the lines of x that an even grid meets are too many for a cache to keep between calls.
  static bool comes_from_memory(const Choice& call) {
    const int64_t bytes = call.x_bytes();
    if (!overflows_caches(bytes)) return false;
    const double share = std::pow(call.reads(), 1 - 1.0 / call.axes);
    // A cache line holds several lines of a narrow image.
    const int64_t line_bytes =
        call.sizes[0] * (call.x_channel_last ? call.channels : 1) * size_of(call.x.dtype);
    const double neighbours = std::fmax(1.0 * kCacheLine / line_bytes, 1);
    return overflows_caches(static_cast<int64_t>(std::fmin(share * neighbours, 1) * bytes));
  }
};

struct LinePrefetch : AlwaysPays {
  static bool supports(const Choice& call) {
    return call.reads_x() && call.has_runs() &&
           ceil_div(call.points, call.tile_points()) >= tuning::line_prefetch::kFewestTiles;
  }
};

struct Quads : AlwaysPays {
  static bool supports(const Choice& call) {
    return call.reads_x() && !call.x_is_planar() && call.channels <= 4 &&
           call.taps() <= tuning::kMostSpecialTaps;
  }
};

// Narrower vectors hold too few pixels, and cannot pick from two lines at once. In a volume, the
// nine lines of a patch cost more than gathers.
struct Patches {
  static bool supports(const Choice& call) {
    if (call.lanes < 16 || !call.is_forward() || !call.has_tiles() || call.has(Path::kStacks))
      return false;
    return call.has_floats() && call.axes == 2 && call.width() > 1 && call.x_is_planar() &&
           call.sizes[0] >= call.lanes && call.sizes[1] > call.width() &&
           call.longest_axis() <= INT16_MAX;
  }
  static bool pays(const Choice& call) { return call.channels > 1 || call.width() == 4; }
};

// In a volume, or for one tap, the loads would outnumber those of a gather.
struct Windows {
  static bool supports(const Choice& call) {
    if (!call.reads_x() || !call.has_tiles() || call.has(Path::kStacks) || call.axes != 2 ||
        call.width() == 1)
      return false;
    // Four channels fill their quads already. Rows must have no padding, and 32-bit offsets.
    return call.x_is_planar() ||
           (call.has(Path::kQuads) && call.width() == 2 && call.channels < 4 &&
            call.x_channel_last && call.y_channel_last && call.pixels <= INT32_MAX / 4);
  }
  static bool pays(const Choice& call) {
    return !(call.has(Path::kPatches) && call.width() == 2 && call.x.dtype == DType::kBFloat16 &&
             call.channels >= tuning::windows::kPatchedPlanes);
  }
};

// Values from rows are always read as boxes. Wider sums must all add in one order, whichever block
// of channels they are.
struct Boxes : AlwaysPays {
  static bool supports(const Choice& call) {
    if (!call.has_tiles() || call.width() == 1 || !fits_boxes(call)) return false;
    if (!call.reads_x()) return call.channels <= 4 && call.taps() <= tuning::kMostSpecialTaps;
    return call.width() == 2 &&
           (call.x_is_planar() || (!call.is_forward() && call.has(Path::kQuads)));
  }
};

struct Nearest : AlwaysPays {
  static bool supports(const Choice& call) {
    return !call.reads_x() && call.has_tiles() && call.width() == 1 && call.channels == 1;
  }
};

// It must give the bits that tiles would, since the threads decide which tiles it takes.
struct Pipeline {
  static bool supports(const Choice& call) {
    if (!call.is_forward() || !call.has_tiles() || call.has(Path::kStacks) ||
        call.has(Path::kPatches))
      return false;
    const bool is_in_place = (call.x.dtype == DType::kFloat32 || call.has(Path::kPacked)) &&
                             call.y.dtype == DType::kFloat32 &&
                             call.grid.dtype == DType::kFloat32 && !call.swaps_axes;
    if (!is_in_place || call.x_is_planar() != call.y_is_planar()) return false;
    if (call.width() == 1)
      return call.x_is_planar() ? call.channels <= tuning::kNearestPlanesInOnlyPass
                                : call.has(Path::kQuads);
    // A box may be torn at the seam of a panorama.
    return call.is_bilinear() && call.padding != Padding::kWrap && fits_boxes(call) &&
           (call.x_is_planar() ? call.has(Path::kBoxes) && call.channels <= tuning::kPlanesPerPass
                               : call.has(Path::kQuads));
  }
  // Only tiles prefetch single taps.
  static bool pays(const Choice& call) {
    return !(TapPrefetch::supports(call) && TapPrefetch::pays(call));
  }
};

struct Unrolled : AlwaysPays {
  static bool supports(const Choice& call) {
    return call.is_forward() && call.has_floats() && !call.x_is_planar() &&
           !call.has(Path::kQuads) && call.taps() <= tuning::unrolled::kMostTaps;
  }
};

}  // namespace jax_cann::grid_sample
