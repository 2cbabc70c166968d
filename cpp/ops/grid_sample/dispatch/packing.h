// When to copy a channels-first image with its channels last. That costs a pass over x. After it a
// tap is one run of memory, not a cache line for each channel.
#pragma once

#include "base/memory.h"
#include "ops/grid_sample/dispatch/choice.h"
#include "ops/grid_sample/geometry/survey.h"

namespace jax_cann::grid_sample {

struct Packed {
  static bool supports(const Choice& call) {
    return call.reads_x() && call.has_floats() && call.has_runs() && !call.has(Path::kTransposed) &&
           !call.x_channel_last && call.channels >= 3 &&
           round_up(call.channels, 4) <=
               tuning::packed::kLargestBytes / int64_t{sizeof(float)} / call.pixels;
  }

  static bool pays(const Choice& call) {
    using namespace tuning::packed;
    if (!is_read_enough(call)) return false;
    if (call.channels < kManyChannels) return misses_caches(call);
    if (has_dear_gathers(call)) return true;
    if (call.taps() <= 4 && call.reads() < kCheapGatherReads) {
      if (bytes(call) <= tuning::kSmallCopyBytes) return false;
      if (call.channels < kCheapGatherChannels && survey::stays_near(call, kDistantPoints))
        return false;
    }
    return survey::coherence(call) < tuning::survey::kFollowsLines;
  }

 private:
  static int64_t bytes(const Choice& call) {
    return round_up(call.channels, 4) * sizeof(float) * call.pixels;
  }

  static bool is_read_enough(const Choice& call) {
    using namespace tuning::packed;
    const bool streams_in = call.channels <= kMostStreamedChannels &&
                            call.channels * call.pixels <= kOwnFloats &&
                            overflows_caches(call.x_bytes());
    const double fewest = streams_in         ? tuning::kFewestColdReads
                          : call.taps() == 1 ? kFewestNearestReads
                                             : kFewestReads;
    return call.reads() >= kFewestReads ||
           (call.reads() >= fewest && survey::coverage(call) >= kLeastCoverage);
  }

  // The last level, as down a large image. Or the first, if the copy is read often and a thread can
  // keep it: threads share a larger copy, which is slow between chiplets.
  static bool misses_caches(const Choice& call) {
    using namespace tuning::packed;
    const int64_t size = bytes(call);
    const bool is_kept =
        size > tuning::kSmallCopyBytes && size <= kOwnFloats * int64_t{sizeof(float)};
    const double fewest_reads =
        call.channels > 3 || call.taps() > 4 ? kFewChannelReads : kPictureReads;
    const bool is_repaid = (is_kept || overflows_caches(2 * size)) && call.reads() >= fewest_reads;
    if (is_repaid && !survey::stays_near(call, 1)) return true;
    return overflows_caches(size) && survey::coherence(call) < kScattered &&
           !survey::stays_near(call, kDistantPoints);
  }

  // Points that follow the lines share their cache lines, and gain only if gathers cost more.
  static bool has_dear_gathers(const Choice& call) {
    using namespace tuning::packed;
    const bool is_narrow = call.sizes[0] < kNarrowPixels,
               has_long_rows = call.channels >= 2 * call.lanes;
    switch (call.taps()) {
      case 4:
        return call.is_forward() && has_long_rows &&
               call.reads() >=
                   (is_narrow && call.channels % call.lanes == 0 ? kNarrowReads : kBilinearReads);
      case 8:
        return call.channels >= (call.is_forward() ? kVolumeChannels : kGradGridVolumeChannels) &&
               call.reads() >= kVolumeReads;
      case 16:
        return call.reads() >= kBicubicReads && (is_narrow || has_long_rows);
      default:
        return call.taps() > 16;
    }
  }
};

}  // namespace jax_cann::grid_sample
