// The paths that change how a whole call is cut up or laid out.
#pragma once

#include <cmath>
#include <utility>

#include "base/memory.h"
#include "ops/grid_sample/dispatch/choice.h"
#include "ops/grid_sample/geometry/axes.h"
#include "ops/grid_sample/geometry/survey.h"

namespace jax_cann::grid_sample {

// An image one pixel wide is the same memory as one that is a pixel high, whose taps are
// neighbours in a line.
struct Column : AlwaysPays {
  static bool supports(const Choice& call) {
    return call.axes == 2 && call.sizes[0] == 1 && call.sizes[1] > 1 && call.width() > 1;
  }
  static void apply(Choice& call) {
    std::swap(call.sizes[0], call.sizes[1]);
    call.swaps_axes = true;
  }
};

struct Lattice {
  static bool supports(const Choice& call) {
    if (!call.is_forward() || !call.has_floats() || !call.is_bilinear() || call.swaps_axes)
      return false;
    // Lines that fill no vector pass through a copy of y, which is for one channel.
    const bool fills_vectors = call.line_points * (call.channels == 1 ? 2 : 1) >= call.lanes;
    return call.x_is_planar() && call.y_is_planar() && fills_vectors &&
           call.sizes[0] > call.lanes && call.longest_axis() <= kLargestBoxedSize;
  }
  static bool pays(const Choice& call) {
    using namespace tuning::lattice;
    const int64_t width = call.line_points;
    if (call.points < most(kFewestLines * width, kFewestPoints) || width > kWidestLinePoints)
      return false;
    if (!survey::is_lattice(call)) return false;
    const auto shrinks = [](int axis, float pixels) {
      return axis > 0 || std::abs(pixels) > kShrinkingPixels;
    };
    return call.channels < kManyPlanes || width >= kShortLinePoints ||
           !survey::mostly_moves(call, 1, shrinks);
  }
};

struct Cells {
  static bool supports(const Choice& call) {
    const int64_t most_channels =
        call.reads_x() && !call.x_channel_last ? tuning::cells::kMostChannels : 1;
    const bool is_clamped = call.padding == Padding::kZeros || call.padding == Padding::kBorder;
    // A cell's number is worked out in float32.
    return !call.has(Path::kLattice) && call.has_floats() && call.is_bilinear() && is_clamped &&
           call.channels <= most_channels && call.sizes[0] >= call.lanes &&
           cell_floats(call) <= 1 << 24;
  }
  static bool pays(const Choice& call) {
    return (call.reads_x() || sums_spread_out(call)) && repays_copy(call);
  }

 private:
  // An image is one task, so shared ones must be many.
  static bool sums_spread_out(const Choice& call) {
    using namespace tuning::cells;
    const int64_t per_pixel =
        call.pixels <= kSmallPixels ? kMostPointsPerSmallPixel : kMostPointsPerPixel;
    return call.points < per_pixel * call.pixels && call.x_batch.sharers() <= call.x_batch.slices();
  }
  static bool repays_copy(const Choice& call) {
    using namespace tuning::cells;
    const int64_t bytes = call.channels * cell_floats(call) * sizeof(float), points = call.points,
                  pixels = call.pixels;
    if (points < kFewestPoints) return false;
    if (bytes <= kMagnifiedBytes && points >= kMagnifiedPointsPerPixel * pixels) return true;
    if (call.channels > 1) return bytes <= kPlanesBytes && points >= pixels;
    if (bytes <= kOnePlaneBytes) return points >= pixels / kOnePlanePixelsPerPoint;
    return bytes <= kNoFlowBytes && points >= pixels && !survey::is_flow(call);
  }
};

struct InPlace {
  // A half type would round every addition.
  static bool supports(const Choice& call) {
    return !call.reads_x() && call.has_tiles() && call.x.dtype == DType::kFloat32;
  }
  static bool pays(const Choice& call) {
    using namespace tuning::in_place;
    if (call.x_channel_last && call.channels >= kWideRowChannels)
      return call.reads() < kMostRowReads;
    const bool has_few_blocks =
        call.channels > 1 && call.channels <= kMostPlanes && call.pixels >= kFewestPixels;
    return call.reads() < (has_few_blocks ? kMostPlaneReads : kMostOtherReads);
  }
};

struct Stacks {
  static bool supports(const Choice& call) {
    if (!call.has_runs() || call.points == 0 || 2 * call.points > call.tile_points()) return false;
    const bool shares_nothing = call.x_batch.sharers() == 1 && call.grid_batch.sharers() == 1 &&
                                call.y_batch.sharers() == 1;
    return shares_nothing && (call.has_floats() || !call.has_planes()) && entries(call) > 1;
  }
  static bool pays(const Choice& call) {
    using namespace tuning::stacks;
    return call.points <= (call.has_planes() ? most_points_in_planes(call.channels) : kMostPoints);
  }
  static void apply(Choice& call) { call.plan.stack_entries = entries(call); }

 private:
  static int64_t entries(const Choice& call) {
    using namespace tuning::stacks;
    if (!call.reads_x()) {
      if (call.channels > tuning::bands::kWidestBlock) return 1;
      return least(call.tile_points() / call.points,
                   kSummedValues / (call.pixels * block_for(call.channels)));
    }
    const int64_t copied =
        call.has_planes() ? most(kCopiedValues / call.channels, 2 * call.lanes) : INT32_MAX;
    return least(least(call.tile_points(), copied) / call.points,
                 INT32_MAX / call.pixels / call.channels);
  }
};

// Each block of planes counts as an image of the batch. Threads then share out the planes instead
// of each reading them all, and a packed block stays in a core's own cache.
struct ChannelBlocks {
  static bool supports(const Choice& call) {
    return call.reads_x() && call.has_runs() && !call.x_channel_last && !call.y_channel_last &&
           block(call) < call.channels;
  }
  static bool pays(const Choice& call) {
    using namespace tuning::channel_blocks;
    const int64_t own = block(call);
    if (own < wanted(call) || own * kFewestBlocks > call.channels) return false;
    if (call.points < kFewestPoints || call.reads() > kMostReads) return false;
    // Points that follow the lines read each part of a plane once, whichever thread has them.
    const bool has_few_tiles =
        call.x_batch.entries() * call.points < kFewTiles * call.tile_points();
    const bool is_packed_volume =
        call.taps() == 8 && call.reads() >= tuning::packed::kVolumeReads && own % kChannels == 0;
    return has_few_tiles || is_packed_volume ||
           survey::coherence(call) < tuning::survey::kFollowsLines;
  }
  static void apply(Choice& call) {
    const int64_t blocks = call.plan.channel_blocks = call.channels / block(call);
    call.channels /= blocks;
    call.x_batch = call.x_batch.with_axis(blocks, blocks);
    call.y_batch = call.y_batch.with_axis(blocks, blocks);
    call.grid_batch = call.grid_batch.with_axis(blocks, 1);
  }

 private:
  static int64_t wanted(const Choice& call) {
    using namespace tuning::channel_blocks;
    const bool is_narrow = call.reads() >= tuning::kFewestColdReads && call.reads() < kFewReads;
    return most(is_narrow ? kNarrowChannels : kChannels, kFewestValues / call.pixels);
  }
  // The first divisor from the wanted size on, or from half of the channels.
  static int64_t block(const Choice& call) {
    if (call.channels < 4) return call.channels;
    int64_t size = least(wanted(call), call.channels / 2);
    while (2 * size <= call.channels && call.channels % size != 0) ++size;
    return 2 * size <= call.channels ? size : call.channels;
  }
};

// With the channels last, transposing y would cost more than it saves.
struct Transposed {
  static bool supports(const Choice& call) {
    constexpr int64_t kSide = tuning::transposed::kBlockSide;
    return call.is_forward() && call.has_runs() && call.axes == 2 && call.x_is_planar() &&
           call.y_is_planar() && call.line_points >= kSide &&
           call.points >= kSide * call.line_points;
  }
  static bool pays(const Choice& call) {
    using namespace tuning::transposed;
    return call.channels <= kMostChannels && (call.channels + 1) * call.sizes[1] > kKeptPages &&
           survey::has_steep_entry(call);
  }
};

// A box that holds one of x's last rows cannot be read in whole vectors. In a few small images most
// boxes do, so those are copied to where there is room.
struct SmallCopy {
  static bool supports(const Choice& call) {
    return call.reads_x() && call.has_runs() && call.x_channel_last && call.channels > 1;
  }
  static bool pays(const Choice& call) {
    return call.channels % call.lanes != 0 && call.x_bytes() <= tuning::kSmallCopyBytes &&
           call.reads() >= tuning::kFewestSmallCopyReads;
  }
};

// Unused pixels after each line of the sums for the gradient in x. Without them, points that run
// down an image whose width is a round number would meet only a few sets of the cache, and each
// load would seem to the CPU to follow a store to another line.
struct LineGaps {
  static bool supports(const Choice& call) {
    if (call.reads_x() || !call.has_runs() || call.pixels == call.sizes[0]) return false;
    return call.pixels + call.pixels / call.sizes[0] * gap(call) <= INT32_MAX;
  }
  static bool pays(const Choice& call) {
    using namespace tuning::line_gaps;
    const int64_t width = call.sizes[0],
                  round = block_for(call.channels) == 4 ? kRoundQuadWidth : kRoundWidth;
    if (width < kNarrowest || width % round != 0) return false;
    const auto is_level = [](int axis, float pixels) {
      return axis == 0 || std::abs(pixels) < kLevelLines;
    };
    return tuning::survey::kPlaces - survey::places_moving(call, 1, is_level) >=
           kFewestSlopingPlaces;
  }
  static void apply(Choice& call) { call.plan.line_gap = gap(call); }

 private:
  static int32_t gap(const Choice& call) {
    return static_cast<int32_t>(ceil_div(kCacheLine, block_for(call.channels) * sizeof(float)));
  }
};

}  // namespace jax_cann::grid_sample
