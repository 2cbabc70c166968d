// How one call runs. dispatch/choose.cc fills it in, and all else only reads it.
#pragma once

#include <atomic>
#include <cstdint>

namespace jax_cann {

// The ways to run faster than the general loops, in the order in which they are chosen. A call
// may take several. docs/architecture.md describes each.
enum class Path {
  kColumn,
  kEightLanes,
  kLattice,
  kCells,
  kInPlace,
  kStacks,
  kChannelBlocks,
  kTransposed,
  kPacked,
  kQuads,
  kPatches,
  kWindows,
  kBoxes,
  kNearest,
  kPipeline,
  kUnrolled,
  kSmallCopy,
  kLineGaps,
  kTapPrefetch,
  kLinePrefetch,
};

using PathSet = uint32_t;
constexpr PathSet bit_of(Path path) { return PathSet{1} << static_cast<int>(path); }

// It depends on shapes and on a sample of the grid, never on the number of threads, because paths
// differ in their last bits.
struct Plan {
  PathSet paths = 0;
  int64_t stack_entries = 1;
  int64_t channel_blocks = 1;  // each of which is now an entry of the batch
  int32_t line_gap = 0;        // unused pixels after each line of the sums
  bool streams = false;        // whether results bypass the caches, which changes no bit

  // If the call is traced, the paths that some tile really took.
  std::atomic<PathSet>* taken = nullptr;

  bool has(Path path) const { return paths & bit_of(path); }
  void note(Path path) const {
    if (__builtin_expect(taken != nullptr, false))
      taken->fetch_or(bit_of(path), std::memory_order_relaxed);
  }
};

}  // namespace jax_cann
