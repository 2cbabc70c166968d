// A warp scans the cloud for each centre. Its lanes test neighbouring points, and a ballot puts
// the hits in order. With a thread for each centre, a few thousand would leave the GPU idle.
#include "cuda/clouds.h"
#include "cuda/kernels.h"

namespace jax_cann::cuda {
namespace {

constexpr int kWarpBits = 5;
// Loads in flight for each ballot that waits on them.
constexpr int kBallotsAtOnce = 4;

struct Query {
  Centres centres;
  int64_t samples;
  const float* radii;
  Slices radius_slices;
  int32_t* indices;

  JAX_CANN_DEVICE void operator()(int64_t number, const Team& warp) const {
    const Centres::Centre centre = centres[number];
    const float radius = read(radii + radius_slices.of(centre.entry)), limit = radius * radius;
    const uint32_t size = radius > 0 ? centre.size : 0;

    int32_t* const found = indices + number * samples;
    int64_t count = 0;
    int32_t first_found = -1;
    for (uint32_t start = 0; start < size && count < samples;
         start += kBallotsAtOnce * kWarpLanes) {
      uint32_t hits[kBallotsAtOnce];
      JAX_CANN_UNROLL_ALL
      for (int i = 0; i < kBallotsAtOnce; ++i) {
        hits[i] = warp.ballot([&](int lane) {
          const uint32_t index = start + i * kWarpLanes + lane;
          // What is not finite is at no distance below the limit.
          const Xyz point = read_xyz(centre.cloud, index < size ? index : 0);
          return (squared_distance(point, centre.at) < limit) & (index < size);
        });
      }
      JAX_CANN_UNROLL_ALL
      for (int i = 0; i < kBallotsAtOnce; ++i) {
        if (hits[i] == 0) continue;
        const int32_t first = start + i * kWarpLanes;
        if (count == 0) first_found = first + lowest_one(hits[i]);
        warp.each([&](int lane) {
          const int64_t place = count + count_ones(hits[i] & ((1u << lane) - 1));
          if (hits[i] >> lane & 1 && place < samples) found[place] = first + lane;
        });
        count += count_ones(hits[i]);
      }
    }
    warp.each([&](int lane) {
      JAX_CANN_UNROLL_BY(1)
      for (int64_t place = count + lane; place < samples; place += kWarpLanes)
        found[place] = first_found;
    });
  }
};

}  // namespace

void ball_query(const BallQuery& params, const Stream& stream) {
  const Query query = {params, params.samples, params.radius, params.radius_batch, params.indices};
  for_each_team(stream, query, params.all_rows(), kWarpBits);
}

}  // namespace jax_cann::cuda
