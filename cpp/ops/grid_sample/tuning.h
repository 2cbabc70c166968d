// Every threshold by which a call picks its paths and cuts up its work. Names in brackets are rows
// of benchmarks/workloads.json and sweep.json that lie near one. "Reads" are taps for each pixel of
// x, and "values" are elements. `python -m benchmarks.paths` shows what each path gains.
#pragma once

#include <cstdint>

#include "base/integers.h"

namespace jax_cann::tuning {

// A tile's taps fit the first-level cache, and its groups fit the bits of a GroupSet.
constexpr int tile_points(int taps, int lanes) {
  return least(64 * lanes, taps <= 4 ? 512 : taps <= 8 ? 256 : taps <= 16 ? 128 : 32);
}
// Channels that share one pass over a tile. More would exceed the cache's associativity when
// planes are a power of two apart. [feature_warp]
constexpr int64_t kPlanesPerPass = 4;
// Nearest points read one line of a plane, and a second pass costs them more than the misses.
constexpr int64_t kNearestPlanesInOnlyPass = 7;
// So that a pass reads each of its planes in one long stream. [feature_warp]
constexpr int64_t kTilesPerPass = 16;
// Channels of rows that are sampled before they are written out.
constexpr int64_t kChannelsPerStage = 64;
// Bicubic volumes have more, and are too rare to repay the build time of quads and boxes.
constexpr int kMostSpecialTaps = 16;
// From here on, a pass over an image beats waiting for memory at each tap. [decoder_queries]
constexpr double kFewestColdReads = 0.25;
// A copy that stays in or near the first-level cache.
constexpr int64_t kSmallCopyBytes = 64 << 10;

namespace survey {
constexpr int kPlaces = 8, kPointsEach = 16, kCoveredEntries = 4;
// Between corners that share their cache lines.
constexpr int64_t kNearPixels = 16;
// The share of such points in a grid that follows the image's lines. [c19_smooth, c19_rotated]
constexpr double kFollowsLines = 0.75;
// Points stay near where they move under an eighth of the image's height, or of 64 lines.
constexpr float kNearShare = 0.125f, kTallestLines = 64;
// Over 4 points, a flow strays from one pixel a point by less than this many pixels.
constexpr int64_t kFlowPoints = 4;
constexpr float kFlowPixels = 0.55f;
// A line of the grid is straight where it bends by under 4 pixels over twice 8 steps.
constexpr int64_t kPaceSteps = 8;
constexpr float kMostBendPixels = 4;
}  // namespace survey

// Measured on a Zen 4 and a Zen 5.
namespace eight_lanes {
// Small lattices, whose lines are written as whole vectors of 8. [raft_lookup]
constexpr int64_t kFewestLookupPoints = 48, kMostLookupPoints = 256;
// Planes that lattices or cells would otherwise be too wide for.
constexpr int64_t kMostForwardPlanes = 8, kMostGradGridPlanes = 4;
}  // namespace eight_lanes

namespace lattice {
// To repay a band's plan. [small_lookup is below, raft_lookup above]
constexpr int64_t kFewestPoints = 48, kFewestLines = 4;
// A grid that shrinks short lines of many planes is faster as boxes, which share their gathers.
constexpr int64_t kManyPlanes = 4, kShortLinePoints = 64;
constexpr float kShrinkingPixels = 1.15f;
constexpr int64_t kBandPoints = 2048, kBandLines = 16;
// So many bands are planned before the first is sampled.
constexpr int64_t kMostBands = 16, kMostPlanBytes = 64 << 10, kWidestLinePoints = 16384;
// Up to here, a vector's plan stays in registers down the rows. [raft_lookup]
constexpr int64_t kShortRowPoints = 32;
// Bands of fewer values prefetch two bands ahead, not one.
constexpr int64_t kSmallBandValues = 256;
}  // namespace lattice

namespace cells {
constexpr int kMostChannels = 4;
// Fewer go in stacks.
constexpr int64_t kFewestPoints = 40;
// A copy in the second-level cache, of a magnified image. [enlarged, curves_column]
constexpr int64_t kMagnifiedBytes = 384 << 10, kMagnifiedPointsPerPixel = 4;
// A copy in the first-level cache. [spatial_transformer]
constexpr int64_t kPlanesBytes = 8 << 10, kOnePlaneBytes = 32 << 10, kOnePlanePixelsPerPoint = 3;
// One plane under a grid that windows cannot read. [c1_random]
constexpr int64_t kNoFlowBytes = 192 << 10;
// In the gradient in x, more points would queue for the same cells.
constexpr int64_t kSmallPixels = 4096, kMostPointsPerSmallPixel = 4, kMostPointsPerPixel = 2;
// Each task fills the cells anew, and so takes this many points for each pixel.
constexpr int64_t kTaskPointsPerPixel = 2;
}  // namespace cells

namespace in_place {
constexpr int64_t kWideRowChannels = 8, kRowChannelsPerTask = 32;
// Each block of planes locates the points again, which many planes and tiny images do not repay.
constexpr int64_t kMostPlanes = 64, kFewestPixels = 256;
// [tracks_in_flow, few_points]
constexpr double kMostRowReads = 0.5, kMostPlaneReads = 0.1, kMostOtherReads = 0.025;
}  // namespace in_place

namespace stacks {
// In an entry. [stereo_lookup, many_tiny_nhwc]
constexpr int64_t kMostPoints = 127;
// Planes pass through a copy, which only the smallest entries repay. [many_tiny, four_points_each,
// one_point_each]
constexpr int64_t most_points_in_planes(int64_t channels) {
  return channels <= 4 ? 63 : channels <= 32 ? 32 : channels <= 16384 ? 12 : 0;
}
// That copy stays in the first-level cache, and the sums of the gradient in x in the second.
constexpr int64_t kCopiedValues = 8192, kSummedValues = 32768;
}  // namespace stacks

// [keypoints, pixel_aligned_features, decoder_queries]
namespace channel_blocks {
// Each block locates the points again, which very many reads do not repay.
constexpr int64_t kFewestPoints = 64, kFewestBlocks = 4;
constexpr double kMostReads = 8;
// Below 2 reads, packing is most of the work, and narrow rows speed it up.
constexpr int64_t kChannels = 16, kNarrowChannels = 8, kFewestValues = 1 << 16;
constexpr double kFewReads = 2;
// Too few for the threads to share.
constexpr int64_t kFewTiles = 8;
}  // namespace channel_blocks

// [square_upright, hd_upright]
namespace transposed {
// A walk down the planes must meet more pages than the processor keeps track of. More channels are
// packed instead.
constexpr int64_t kKeptPages = 2000, kMostChannels = 7;
// In lines of x for each point, and over the descent from one line of the grid to the next.
constexpr float kLeastDescent = 0.5f, kLeastRatio = 1.5f;
// A tall block reads long runs of x, and so shares few cache lines with the band below.
constexpr int64_t kBlockSide = 32, kMostLines = 128, kColumnsAhead = 8;
}  // namespace transposed

namespace packed {
constexpr int64_t kLargestBytes = 64 << 20;
// The most that one thread packs for itself, and the pixels that it takes at a time.
constexpr int64_t kOwnFloats = 3 << 18, kPiecePixels = 512;
// With fewer images than this for each thread, threads share those that are left over.
constexpr int64_t kImagesPerThread = 8;
// Below one read, the grid must also cover half of the image.
constexpr double kFewestReads = 1, kFewestNearestReads = 0.6, kLeastCoverage = 0.5;
// So many channels stream in from memory as fast as they are packed. [decoder_queries]
constexpr int64_t kMostStreamedChannels = 16;
// Fewer gain only where nearly every point misses a cache. [c5_random, hd_random]
constexpr int64_t kManyChannels = 8;
constexpr double kFewChannelReads = 2, kPictureReads = 16, kScattered = 0.125;
// Points that are this far apart in the grid tell a local one from a scattered one.
constexpr int64_t kDistantPoints = 32;
// Under 6 reads, a few taps are cheap to gather from the first-level cache.
constexpr double kCheapGatherReads = 6;
constexpr int64_t kCheapGatherChannels = 32;
// Where gathers cost more even along the image's lines. No group of an image under 16 pixels wide
// is clear of its edges. [deformable_detr, bicubic_features, liveportrait, c19_volume]
constexpr int64_t kNarrowPixels = 16, kVolumeChannels = 8, kGradGridVolumeChannels = 32;
constexpr double kBilinearReads = 14, kNarrowReads = 4, kVolumeReads = 2, kBicubicReads = 4;
}  // namespace packed

namespace windows {
// A small grid has short lines, which few groups lie within.
constexpr int64_t kFewestPoints = 128;
// How far the ends of a run may be from a straight one, for its tile to be searched.
constexpr float kMostStrayPixels = 1.5f;
// From this many bfloat16 planes on, patches are cheaper to read. [feature_warp_bf16]
constexpr int64_t kPatchedPlanes = 8;
}  // namespace windows

namespace pipeline {
// Between locating a group and sampling it. [labels_nearest]
constexpr int64_t kGroups = 16;
// The most that a NaN wastes.
constexpr int64_t kStretchTiles = 8;
}  // namespace pipeline

// With more taps or vectors, the loop over a row costs too little to unroll. [c8_nhwc, c19_nhwc]
namespace unrolled {
constexpr int kMostTaps = 8, kMostVectors = 4;
}  // namespace unrolled

// [control_grid]
constexpr double kFewestSmallCopyReads = 4;

// [square_upright, hd_upright]
namespace line_gaps {
// In pixels. Sums of 2 to 4 channels take turns with points that are a group apart.
constexpr int64_t kNarrowest = 48, kRoundWidth = 128, kRoundQuadWidth = 16;
// In lines for each point. A batch may have only some of its grids turned, so two places count.
constexpr float kLevelLines = 0.5f;
constexpr int kFewestSlopingPlaces = 2;
}  // namespace line_gaps

// [shrunk, photos_tilted_nhwc]
namespace tap_prefetch {
constexpr int64_t kPixelsPerPoint = 2, kTapColumnsAhead = 128;
constexpr float kLeastStepPixels = 1.5f;
}  // namespace tap_prefetch

// [hd_tilted, hd_random]
namespace line_prefetch {
constexpr int64_t kFewestTiles = 3;
// A grid that crosses the image's lines meets a cache line at one end, and so looks further.
constexpr int64_t kExtraLines = 4;
constexpr float kLargestDriftLines = 16;
constexpr int64_t kLargeImageBytes = 2 << 20;
}  // namespace line_prefetch

// The sums of the gradient in x. None of these changes a bit of the result.
namespace bands {
constexpr int kWidestBlock = 32;
constexpr int64_t kCachedBytes = 256 << 10, kLargestBytes = 16 << 20;
// Up to here, finding each tile's reach costs more than it saves.
constexpr int64_t kUncutBytes = 1 << 20;
// A tile is located again for each band that it reaches, so a band spans this many mean reaches.
constexpr double kReachesPerBand = 4, kReachesInLocalImage = 8;
// Each band scans the reach of every tile, which bounds their useful number.
constexpr int64_t kMostPerThread = 256;
// With fewer tasks for each thread, their number should divide evenly.
constexpr int64_t kEvenTasksPerThread = 8, kBlocksPerThread = 4;
// Up to here, the next groups of a grid hold the neighbours below. [coarse_lookup]
constexpr int64_t kShortLinePoints = 16;
}  // namespace bands

// Rough costs, which decide only how many threads wake.
namespace cycles {
constexpr double kPoint = 4, kTapValue = 0.3, kStackedValue = 4;
// Points that lie far apart miss the first-level cache in each plane, or in a large x the second.
constexpr double kNearMiss = 0.7, kFarMiss = 2.2;
constexpr int64_t kCachedValues = 1 << 18;
constexpr double kLatticeBand = 200, kLatticePoint = 0.5;
constexpr double kCellPoint = 3, kCellValue = 2, kCellSum = 7;
constexpr double kSum = 0.5, kTapSum = 0.2, kClear = 0.25, kInPlaceTask = 100, kInPlaceTap = 20;
}  // namespace cycles

}  // namespace jax_cann::tuning
