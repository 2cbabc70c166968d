// Nearest sampling of a channels-first image.
#pragma once

#include "ops/grid_sample/fetch.h"
#include "ops/grid_sample/passes.h"
#include "ops/grid_sample/picks.h"
#include "ops/grid_sample/scout.h"

namespace jax_cann::JAX_CANN_ISA {

// `ahead` leads from a pixel to one that a later group or pass reads.
template <bool kIsSparse, class P>
JAX_CANN_INLINE void sample_pick(const Pick& group, const P& pass, int64_t first, int64_t ahead) {
  Corners corners(group.pixel);
  const Mask is_inside = group.is_inside;
  pass.for_each_plane(first, [&](const auto* plane, float* y) JAX_CANN_INLINE_LAMBDA {
    if constexpr (!P::kIsOnePlane && sizeof *plane == sizeof(float)) corners.hide();
    if constexpr (kIsSparse) {
      JAX_CANN_UNROLL
      for (const int64_t pixel : corners.pixel) prefetch<Cache::kSecond>(plane, ahead + pixel);
    } else {
      JAX_CANN_UNROLL
      for (int lane = 0; lane < kLanes; lane += kRunLanes)
        prefetch(plane, ahead + corners.pixel[lane]);
    }
    Floats values;
    gather<1>([&](int lane) JAX_CANN_INLINE_LAMBDA { return plane + corners.pixel[lane]; },
              &values);
    pass.put(y, keep_where(is_inside, values));
  });
}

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
    alignas(Floats) float stage[kPlanesInOnlyPass<S> * S::kTilePoints];
    const View out = planes_of(job.y, part, grid_.is_whole_vectors(), stage, S::kTilePoints);
    with_pass(job, grid_, part, out, [&](const auto& pass) JAX_CANN_INLINE_LAMBDA {
      const auto corner_of = [&](int64_t group) -> const Ints& {
        return picks_.groups()[group].pixel;
      };
      scout(job, channels, grid_.groups(), corner_of, [&](GroupSet some) JAX_CANN_INLINE_LAMBDA {
        const Range groups = {*some, some.last() + 1};
        job.planner.is_sparse() ? sample<true>(groups, pass, job.planner.ahead())
                                : sample<false>(groups, pass, job.planner.ahead());
      });
    });
    if (out.is_staged) write_planes(job.y, part, stage, out.stride);
  }

 private:
  template <bool kIsSparse, class P>
  __attribute__((noinline)) void sample(Range groups, const P& given, int64_t ahead) const {
    const P pass = given;
    const Pick* group = picks_.groups() + groups.begin;
    const int64_t last = grid_.first_of(groups.end - 1);
    for (int64_t first = groups.begin * kLanes; first < last; first += kLanes)
      sample_pick<kIsSparse>(*group++, pass, first, ahead);
    sample_pick<kIsSparse>(*group, pass, last, ahead);
  }

  Range points_;
  TileGrid<S> grid_;
  Picks<S> picks_;
};

}  // namespace jax_cann::JAX_CANN_ISA
