// Nearest sampling of a channels-first image.
#pragma once

#include "ops/grid_sample/passes.h"
#include "ops/grid_sample/picks.h"

namespace jax_cann::JAX_CANN_ISA {

// A tile for passes.h.
template <class S>
class NearestTile {
 public:
  JAX_CANN_INLINE NearestTile(const Job<S>& job, Range points)
      : points_(points),
        grid_(job.params, job.entry, points, Tail::kOverlaps),
        picks_(job.planner.axes(), grid_) {}

  JAX_CANN_INLINE void add(const Job<S>& job, Range channels) const {
    const Region part = {channels, points_};
    alignas(Floats) float stage[kPlanesPerPass * S::kTilePoints];
    const View out = planes_of(job.y, part, grid_.is_whole_vectors(), stage, S::kTilePoints);
    for (int64_t c = 0; c < channels.size(); ++c) {
      with_type(job.x.at(channels.begin + c, 0), [&](const auto* plane) {
        float* const y = out.data + c * out.stride;
        job.planner.is_sparse() ? sample<true>(job.planner, plane, y)
                                : sample<false>(job.planner, plane, y);
      });
    }
    if (out.is_staged) write_planes(job.y, part, stage, out.stride);
  }

 private:
  template <bool kIsSparse, class T>
  __attribute__((noinline)) void sample(const Planner<S>& planner, const T* plane, float* y) const {
    const float* const coordinates = grid_.coordinates();
    const int64_t lead = planner.lead(points_.begin), ahead = planner.ahead();
    const auto* group = picks_.groups();
    grid_.for_each_first([&](int64_t first) JAX_CANN_INLINE_LAMBDA {
      const auto* pixel = reinterpret_cast<const uint32_t*>(&group->pixel);
      ask_for_later_group<S>(coordinates, first);
      prefetch(y, first + kStreamAhead);
      if constexpr (kIsSparse) {
        JAX_CANN_UNROLL
        for (int lane = 0; lane < kLanes; ++lane)
          prefetch<Cache::kSecond>(plane, ahead + pixel[lane]);
      } else {
        prefetch(plane, ahead + pixel[0]);
        prefetch(plane, lead != 0 ? lead + first : ahead + pixel[kLanes / 2]);
      }
      Floats values;
      gather<1>([&](int lane) JAX_CANN_INLINE_LAMBDA { return plane + pixel[lane]; }, &values);
      store(y + first, keep_where(group++->is_inside, values));
    });
  }

  Range points_;
  TileGrid<S> grid_;
  Picks<S> picks_;
};

}  // namespace jax_cann::JAX_CANN_ISA
