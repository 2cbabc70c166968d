// A block samples each cloud. A point's gap is its squared distance to the nearest pick. Every
// pick goes over all points, so the first 8,192 stay in registers, and the rest are one load each.
#include <cmath>

#include "cuda/clouds.h"
#include "cuda/kernels.h"

namespace jax_cann::cuda {
namespace {

// Half of the 64 registers that a lane of a full block may have.
constexpr int kHeldByLane = 8;
constexpr uint32_t kHeld = kHeldByLane * kBlockLanes;
// The gap of a point that is picked, not finite, or past the cloud's end.
constexpr float kTaken = -1;

struct alignas(16) Candidate {
  Xyz point;
  float gap;
};

struct Held {
  Candidate at[kHeldByLane];
};

// The widest gap that a lane has met, and the lowest index that has it.
struct Widest {
  float gap = kTaken;
  uint32_t index = 0;

  JAX_CANN_DEVICE void consider(float other_gap, uint32_t later_index) {
    if (other_gap > gap) *this = {other_gap, later_index};
  }
  // Larger for the better pick, and 0 for none.
  JAX_CANN_DEVICE uint64_t rank() const {
    return gap == kTaken ? 0 : uint64_t{bits_of(gap)} << 32 | ~index;
  }
};

JAX_CANN_DEVICE Candidate candidate_at(const float* xyz, uint32_t index, uint32_t size) {
  if (index >= size) return {{}, kTaken};
  const Xyz point = read_xyz(xyz, index);
  const bool is_finite =
      fabsf(point.x) < INFINITY && fabsf(point.y) < INFINITY && fabsf(point.z) < INFINITY;
  return {point, is_finite ? INFINITY : kTaken};
}

struct Sample {
  CloudSizes points;
  Divisor cloud_count;
  int64_t picks;
  const float* xyz;
  Slices xyz_slices;
  int32_t* indices;
  // For each entry, the points from kHeld on. A cloud's are at its own place, less kHeld.
  Candidate* spilled;

  JAX_CANN_DEVICE void operator()(int64_t number, const Block& block) const {
    const auto [entry, cloud_number] = cloud_count.split(number);
    const int32_t* const counts = points.of(entry);
    Range cloud = {0, 0};
    JAX_CANN_UNROLL_BY(1)
    for (int64_t earlier = 0; earlier <= cloud_number; ++earlier)
      cloud = points.after(cloud, counts + earlier);
    const uint32_t size = static_cast<uint32_t>(cloud.size());
    const float* const own = xyz + 3 * (xyz_slices.of(entry) * points.total + cloud.begin);
    Candidate* const rest =
        size > kHeld ? spilled + entry * (points.total - kHeld) + cloud.begin : nullptr;

    // A lane meets the same points every time, so their gaps need no barrier.
    Block::Own<Held> held;
    uint64_t best = block.largest([&](int lane) {
      Widest widest;
      JAX_CANN_UNROLL_ALL
      for (int i = 0; i < kHeldByLane; ++i) {
        held[lane].at[i] = candidate_at(own, i * kBlockLanes + lane, size);
        widest.consider(held[lane].at[i].gap, i * kBlockLanes + lane);
      }
      JAX_CANN_UNROLL_BY(1)
      for (uint32_t index = kHeld + lane; index < size; index += kBlockLanes) {
        rest[index - kHeld] = candidate_at(own, index, size);
        widest.consider(rest[index - kHeld].gap, index);
      }
      return widest.rank();
    });

    int32_t* const picked = indices + number * picks;
    int64_t count = 0;
    for (; count < picks && best != 0; ++count) {
      const uint32_t pick = ~static_cast<uint32_t>(best);
      const Xyz centre = read_xyz(own, pick);
      // A taken gap is below any distance, and fminf passes over NaN.
      const auto gap_left = [&](const Candidate& candidate) {
        return fminf(squared_distance(candidate.point, centre), candidate.gap);
      };
      best = block.largest([&](int lane) {
        if (pick % kBlockLanes == static_cast<uint32_t>(lane)) {
          picked[count] = static_cast<int32_t>(pick);
          if (pick >= kHeld) rest[pick - kHeld].gap = kTaken;
          // Registers cannot be indexed.
          JAX_CANN_UNROLL_ALL
          for (uint32_t i = 0; i < kHeldByLane; ++i)
            held[lane].at[i].gap = pick / kBlockLanes == i ? kTaken : held[lane].at[i].gap;
        }
        Widest widest;
        JAX_CANN_UNROLL_ALL
        for (int i = 0; i < kHeldByLane; ++i) {
          if (static_cast<uint32_t>(i * kBlockLanes) >= size) break;
          Candidate& candidate = held[lane].at[i];
          candidate.gap = gap_left(candidate);
          widest.consider(candidate.gap, i * kBlockLanes + lane);
        }
        JAX_CANN_UNROLL_BY(2)
        for (uint32_t index = kHeld + lane; index < size; index += kBlockLanes) {
          const Candidate candidate = rest[index - kHeld];
          const float gap = gap_left(candidate);
          if (gap != candidate.gap) rest[index - kHeld].gap = gap;
          widest.consider(gap, index);
        }
        return widest.rank();
      });
    }
    block.each([&](int lane) {
      JAX_CANN_UNROLL_BY(1)
      for (int64_t place = count + lane; place < picks; place += kBlockLanes) picked[place] = -1;
    });
  }
};

}  // namespace

void furthest_points(const FurthestPoints& params, const Stream& stream) {
  const int64_t entries = params.xyz_batch.entries(),
                spills = entries * (params.points.total - kHeld);
  void* const spilled = spills > 0 ? stream.scratch(spills * sizeof(Candidate)) : nullptr;
  const Sample sample = {
      params.points,  Divisor(params.points.clouds),   params.picks, params.xyz, params.xyz_batch,
      params.indices, static_cast<Candidate*>(spilled)};
  for_each_block(stream, sample, entries * params.points.clouds);
}

}  // namespace jax_cann::cuda
