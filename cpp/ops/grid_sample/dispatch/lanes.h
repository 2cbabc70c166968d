// Under AVX-512, calls that cannot fill 16 lanes run the AVX2 build.
#pragma once

#include "ops/grid_sample/dispatch/packing.h"

namespace jax_cann::grid_sample {

struct EightLanes {
  static bool supports(const Choice& call) { return call.lanes > 8; }
  static bool pays(const Choice& call) {
    using namespace tuning::eight_lanes;
    // Cells need an image as wide as a vector, and lattices one a pixel wider.
    switch (call.kernel) {
      case Kernel::kForward:
        return has_short_lines(call) || has_narrow_planes(call, 16, kMostForwardPlanes) ||
               has_short_rows(call) || gets_short_rows(call);
      case Kernel::kGradX:
        return has_short_lines(call) || has_narrow_planes(call, 15, 1);
      default:
        return has_narrow_planes(call, 15, kMostGradGridPlanes) || has_short_rows(call);
    }
  }
  static void apply(Choice& call) { call.lanes = 8; }

 private:
  static bool has_short_lines(const Choice& call) {
    using namespace tuning::eight_lanes;
    return call.is_bilinear() && call.channels == 1 && call.line_points >= 8 &&
           call.line_points < 16 && call.points >= kFewestLookupPoints &&
           call.points <= kMostLookupPoints;
  }

  static bool has_narrow_planes(const Choice& call, int widest, int64_t most_channels) {
    return call.is_bilinear() && call.sizes[0] >= 8 && call.sizes[0] <= widest &&
           call.channels <= (call.x_channel_last ? 1 : most_channels) && call.points >= call.pixels;
  }

  // Each lane is a channel, unless up to four of them are blended by quads.
  static bool has_short_rows(const Choice& call) {
    return call.x_channel_last && call.x.dtype == DType::kFloat32 &&
           call.channels >= (call.width() == 1 ? 2 : 5) && call.channels <= 8;
  }

  // A load of 16 would often fetch a second cache line.
  static bool gets_short_rows(const Choice& call) {
    return call.channels >= 5 && call.channels <= 8 && call.points >= call.tile_points() &&
           Packed::supports(call) && Packed::pays(call);
  }
};

}  // namespace jax_cann::grid_sample
