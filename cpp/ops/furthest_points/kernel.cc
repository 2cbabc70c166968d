// Each point keeps its gap, the squared distance to the nearest pick. A pick shrinks only the gaps
// around it, so blocks of points whose bounding box is too far away are passed over. Scans and
// depth images store neighbours together, which makes that most of them.
#include <algorithm>

#include "base/memory.h"
#include "ops/furthest_points/params.h"
#include "simd/points.h"

namespace jax_cann::JAX_CANN_ISA::furthest_points {
namespace {

constexpr int64_t kBlockPoints = 256;
// The gap of a point that is picked, not finite, or padding.
constexpr float kTaken = -1;

struct Block {
  Floats axes[3][kBlockPoints / kLanes];
  Floats gaps[kBlockPoints / kLanes];
};

struct Summary {
  float low[3], high[3];
  float widest;  // of the block's gaps
};

JAX_CANN_INLINE float largest(Floats a) {
  float result = a[0];
  JAX_CANN_UNROLL
  for (int lane = 1; lane < kLanes; ++lane) result = max(result, a[lane]);
  return result;
}

Summary fill(Block& block, const float* xyz, int64_t count) {
  const Floats infinity = splat(__builtin_inff());
  Points low = {infinity, infinity, infinity}, high = {-infinity, -infinity, -infinity};
  Floats widest = splat(kTaken);
  for (int64_t v = 0; v < kBlockPoints / kLanes; ++v) {
    const int64_t first = least(v * kLanes, count);
    Points points;
    load_points(xyz + 3 * first, count - first, points);
    const Mask finite = is_finite(points[0]) & is_finite(points[1]) & is_finite(points[2]);
    for (int axis = 0; axis < 3; ++axis) {
      block.axes[axis][v] = keep_where(finite, points[axis]);
      low[axis] = finite ? min(points[axis], low[axis]) : low[axis];
      high[axis] = finite ? max(points[axis], high[axis]) : high[axis];
    }
    block.gaps[v] = finite ? infinity : splat(kTaken);
    widest = max(widest, block.gaps[v]);
  }
  return {{-largest(-low[0]), -largest(-low[1]), -largest(-low[2])},
          {largest(high[0]), largest(high[1]), largest(high[2])},
          largest(widest)};
}

// Rounding is monotonic, so no point in the box gets a smaller squared distance than this.
JAX_CANN_INLINE float squared_distance_to(const Summary& box, const float* point) {
  float squares[3];
  JAX_CANN_UNROLL
  for (int axis = 0; axis < 3; ++axis) {
    const float apart = clamp(point[axis], box.low[axis], box.high[axis]) - point[axis];
    squares[axis] = apart * apart;
  }
  return (squares[0] + squares[1]) + squares[2];
}

// Returns the widest gap that is left.
JAX_CANN_INLINE float shrink_gaps(Block& block, const Points& pick) {
  Floats widest = splat(kTaken);
  JAX_CANN_UNROLL_SOME
  for (int64_t v = 0; v < kBlockPoints / kLanes; ++v) {
    const Points points = {block.axes[0][v], block.axes[1][v], block.axes[2][v]};
    block.gaps[v] = min(squared_distance(points, pick), block.gaps[v]);
    widest = max(widest, block.gaps[v]);
  }
  return largest(widest);
}

// Marks the first point that has this gap, and returns its place.
int64_t take(Block& block, float gap) {
  int64_t v = 0;
  while (sign_bits(block.gaps[v] == gap) == 0) ++v;
  const int lane = __builtin_ctz(sign_bits(block.gaps[v] == gap));
  block.gaps[v][lane] = kTaken;
  return v * kLanes + lane;
}

void sample_cloud(const float* xyz, int64_t count, int64_t picks, int32_t* indices) {
  const int64_t block_count = ceil_div(count, kBlockPoints);
  const Scratch block_memory(block_count * sizeof(Block)),
      summary_memory(block_count * sizeof(Summary));
  Block* const blocks = block_memory.as<Block>();
  Summary* const summaries = summary_memory.as<Summary>();
  int64_t best = 0;
  for (int64_t b = 0; b < block_count; ++b) {
    summaries[b] = fill(blocks[b], xyz + 3 * b * kBlockPoints, count - b * kBlockPoints);
    if (summaries[b].widest > summaries[best].widest) best = b;
  }
  int64_t picked = 0;
  while (picked < least(picks, count) && summaries[best].widest != kTaken) {
    const int64_t home = best,
                  index = home * kBlockPoints + take(blocks[home], summaries[home].widest);
    indices[picked++] = static_cast<int32_t>(index);
    const float* point = xyz + 3 * index;
    const Points pick = {splat(point[0]), splat(point[1]), splat(point[2])};
    float widest = kTaken;
    for (int64_t b = 0; b < block_count; ++b) {
      Summary& summary = summaries[b];
      if (b == home || squared_distance_to(summary, point) < summary.widest) {
        summary.widest = shrink_gaps(blocks[b], pick);
      }
      best = summary.widest > widest ? b : best;
      widest = max(summary.widest, widest);
    }
  }
  std::fill(indices + picked, indices + picks, -1);
}

}  // namespace

void furthest_points(const FurthestPoints& params, const Workers& workers) {
  const Counts& counts = params.points;
  const double cycles = (20 + 0.5 * counts.total / counts.clouds) * params.picks;
  workers.for_runs(
      params.xyz_batch.entries(), counts.clouds, cycles, [&](int64_t entry, Range own) {
        const float* xyz = params.xyz + 3 * params.xyz_batch.slice_of(entry) * counts.total;
        Range points = {0, 0};
        for (int64_t cloud = 0; cloud < own.end; ++cloud) {
          points = counts.after(points, entry, cloud);
          if (cloud < own.begin) continue;
          sample_cloud(xyz + 3 * points.begin, points.size(), params.picks,
                       params.indices + (entry * counts.clouds + cloud) * params.picks);
        }
      });
}

}  // namespace jax_cann::JAX_CANN_ISA::furthest_points
