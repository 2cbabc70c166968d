// Sampling a channels-first image: each lane is a point.
#pragma once

#include "ops/grid_sample/blend.h"
#include "ops/grid_sample/passes.h"
#include "ops/grid_sample/point_plan.h"

namespace jax_cann::JAX_CANN_ISA {

template <class S, class P>
__attribute__((noinline)) void sample_windows(const Planner<S>& planner, const Windows<S>& windows,
                                              const P& given) {
  const P pass = given;
  const WindowRows rows = rows_of_windows(planner);
  for (const Window& window : windows) {
    Slopes<S> plan;
    weigh_window(planner.axes(), window, plan);
    const Blend<S> blend(plan.weight);
    const WindowFetcher<S> fetch(window, rows);
    pass.for_each_plane(window.first, [&](auto* plane, float* y) JAX_CANN_INLINE_LAMBDA {
      pass.put(y, blend.of(fetch, plane));
    });
  }
}

// Adds the values to `total`.
template <class S, class P>
JAX_CANN_INLINE void sample_box(const Planner<S>& planner, const Box<S>& box, const P& pass,
                                int64_t first, Floats& total) {
  // For one plane, the test would cost more than it saves.
  if (!P::kIsOnePlane && is_outside(box, planner.axes(), pass.coordinates + first * S::kAxes)) {
    return pass.for_each_plane(
        first, [&](auto*, float* y) JAX_CANN_INLINE_LAMBDA { pass.put(y, Floats{}); });
  }
  const Blend<S> blend(box);
  BoxFetcher<S> fetch(planner, box.corner);
  pass.for_each_plane(first, [&](auto* plane, float* y) JAX_CANN_INLINE_LAMBDA {
    const Floats value = blend.of(fetch, plane);
    pass.put(y, value);
    total += value;
  });
}

// This and the next return false if some value is NaN.
template <class S, class P>
__attribute__((noinline)) bool sample_boxes(const Planner<S>& planner, Span<Box<S>> boxes,
                                            const P& given) {
  const P pass = given;
  Floats total = {};
  for (const Box<S>& box : boxes) sample_box(planner, box, pass, box.first, total);
  return !has_nan(total);
}

template <class S, class P>
__attribute__((noinline)) bool sample_patches(const Planner<S>& planner, const Patches<S>& patches,
                                              const P& given) {
  const P pass = given;
  const int64_t line = planner.axes()[1].stride, ahead = planner.ahead() + S::kWidth * line;
  Floats total = {};
  for (const Patch<S>& listed : patches) {
    const Patch<S> patch = listed.loaded();
    pass.for_each_plane(patch.first, [&](auto* plane, float* y) JAX_CANN_INLINE_LAMBDA {
      prefetch(plane + patch.starts[0], ahead);
      const Floats value = patch.sample(plane, line);
      pass.put(y, value);
      total += value;
    });
  }
  return !has_nan(total);
}

template <class S, class T>
__attribute__((noinline)) void sample_planned(const Planner<S>& planner, const TileGrid<S>& grid,
                                              GroupSet groups, const Factors<S>* plans,
                                              const Pass<S, T>& given) {
  const Pass<S, T> pass = given;
  for (const int64_t group : groups) {
    const Factors<S>& plan = plans[group];
    const auto fill = [&](auto value_of) JAX_CANN_INLINE_LAMBDA {
      pass.for_each_plane(grid.first_of(group),
                          [&](const T* plane, float* y)
                              JAX_CANN_INLINE_LAMBDA { pass.put(y, value_of(plane)); });
    };
    if constexpr (std::is_same_v<S, Bicubic>) {
      if (plan.pattern == Pattern::kLine) {
        const LineBlend blend(plan);
        fill([&](const T* plane) JAX_CANN_INLINE_LAMBDA { return blend.of(plane); });
        continue;
      }
    }
    if constexpr (S::kWidth == 4 && std::is_same_v<T, float>) {
      if (plan.is_interior()) {
        const QuadBlend<S> blend(plan);
        fill([&](const T* plane) JAX_CANN_INLINE_LAMBDA { return blend.of(planner, plane); });
        continue;
      }
    }
    with_fetcher(planner, plan, [&](auto fetch) JAX_CANN_INLINE_LAMBDA {
      const Blend<S> blend(plan);
      fill([&](const T* plane) JAX_CANN_INLINE_LAMBDA {
        return blend.of(fetch, plane, plan.is_interior() ? nullptr : plan.pixel);
      });
    });
  }
}

// A tile for passes.h.
template <class S>
struct ValueTile : PointPlan<S, Box<S>, Factors<S>, kHasPatches<S>> {
  using PointPlan<S, Box<S>, Factors<S>, kHasPatches<S>>::PointPlan;

  JAX_CANN_INLINE void add(const Job<S>& job, Range channels) {
    const Planner<S>& planner = job.planner;
    const Region part = {channels, this->points};
    alignas(Floats) float stage[kPlanesPerPass * S::kTilePoints];
    const View out =
        planes_to_put(job.y, part, this->grid.is_whole_vectors(), stage, S::kTilePoints);
    with_pass(job, this->grid, part, out, [&](const auto& pass) JAX_CANN_INLINE_LAMBDA {
      if constexpr (kHasWindows<S>) {
        if (!this->windows.empty()) sample_windows(planner, this->windows, pass);
      }
      if (!sample_boxed(job, channels, pass)) this->plan_doubtful(job);
      this->scout_planned(job, channels, [&](GroupSet some) JAX_CANN_INLINE_LAMBDA {
        sample_planned(planner, this->grid, some, this->groups, pass.general());
      });
    });
    if (out.is_staged) write_planes(job.y, part, stage, out.stride);
  }

 private:
  template <class P>
  JAX_CANN_INLINE bool sample_boxed(const Job<S>& job, Range channels, const P& pass) const {
    const Planner<S>& planner = job.planner;
    bool is_sure = true;
    if constexpr (kHasPatches<S> && (!P::kIsOnePlane || kOnePlaneRepaysPatches<S>)) {
      if (!this->patched.empty()) is_sure = sample_patches(planner, this->patches, pass);
    }
    if constexpr (kHasBoxes<S>) {
      this->scout_boxes(job, channels, [&](Span<Box<S>> some) JAX_CANN_INLINE_LAMBDA {
        is_sure &= sample_boxes(planner, some, pass);
      });
    }
    return is_sure;
  }
};

}  // namespace jax_cann::JAX_CANN_ISA
