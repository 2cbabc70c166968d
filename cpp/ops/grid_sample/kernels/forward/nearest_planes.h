// Nearest sampling of a channels-first image.
#pragma once

#include "ops/grid_sample/geometry/nearest.h"
#include "ops/grid_sample/kernels/fetch.h"
#include "ops/grid_sample/kernels/pass.h"
#include "ops/grid_sample/kernels/tap_prefetch.h"

namespace jax_cann::JAX_CANN_ISA::grid_sample {

// `ahead` leads from a pixel to one that a later group reads.
template <class P>
JAX_CANN_INLINE void sample_nearest(const NearestTap& group, const P& pass, int64_t first,
                                    int64_t ahead) {
  Corners corners(group.pixel);
  const Mask is_inside = group.is_inside;
  pass.for_each_plane(first, [&](const auto* plane, float* y) JAX_CANN_INLINE_LAMBDA {
    if constexpr (sizeof *plane == sizeof(float)) corners.hide();
    JAX_CANN_UNROLL
    for (int lane = 0; lane < kLanes; lane += kRunLanes)
      prefetch(plane, ahead + corners.pixel[lane]);
    Floats values;
    gather<1>([&](int lane) JAX_CANN_INLINE_LAMBDA { return plane + corners.pixel[lane]; },
              &values);
    pass.put(y, keep_where(is_inside, values));
  });
}

// A tile for schedule/passes.h.
template <class S>
class NearestTile {
 public:
  JAX_CANN_INLINE NearestTile(const Job<S>& job, Range points)
      : points_(points),
        grid_(job.params, job.entry, points, Tail::kOverlaps),
        taps_(job.locator.axes(), grid_) {}

  JAX_CANN_INLINE void add(const Job<S>& job, Range channels) const {
    const Region part = {channels, points_};
    alignas(Floats) float stage[kPlanesInOnlyPass<S> * S::kTilePoints];
    const View out = planes_of(job.y, part, grid_.is_whole_vectors(), stage, S::kTilePoints);
    with_pass<Types::kPixels>(job, grid_, part, out, [&](const auto& pass) JAX_CANN_INLINE_LAMBDA {
      const auto corner_of = [&](int64_t group) -> const Ints& {
        return taps_.groups()[group].pixel;
      };
      prefetching_taps(job, channels, grid_.groups(), corner_of,
                       [&](GroupSet some) JAX_CANN_INLINE_LAMBDA {
                         sample({*some, some.last() + 1}, pass, job.locator.ahead());
                       });
    });
    if (out.is_staged) write_planes(job.y, part, stage, out.stride);
  }

 private:
  template <class P>
  __attribute__((noinline)) void sample(Range groups, const P& given, int64_t ahead) const {
    const P pass = given;
    const NearestTap* group = taps_.groups() + groups.begin;
    const int64_t last = grid_.first_of(groups.end - 1);
    for (int64_t first = groups.begin * kLanes; first < last; first += kLanes)
      sample_nearest(*group++, pass, first, ahead);
    sample_nearest(*group, pass, last, ahead);
  }

  Range points_;
  TileGrid<S> grid_;
  NearestTaps<S> taps_;
};

}  // namespace jax_cann::JAX_CANN_ISA::grid_sample
