// Sampling a channels-first image: each lane is a point.
#pragma once

#include "ops/grid_sample/kernels/blend.h"
#include "ops/grid_sample/kernels/fetch_windows.h"
#include "ops/grid_sample/kernels/forward/patches.h"
#include "ops/grid_sample/kernels/pass.h"
#include "ops/grid_sample/kernels/tile_taps.h"

namespace jax_cann::JAX_CANN_ISA::grid_sample {

template <class S, class P>
__attribute__((noinline)) void sample_windows(const Locator<S>& locator, const Windows<S>& windows,
                                              const P& given) {
  const P pass = given;
  const WindowRows rows = rows_of_windows(locator);
  for (const Window& window : windows) {
    Slopes<S> plan;
    weigh_window(locator.axes(), window, plan);
    const Blend<S> blend(plan.weight);
    const WindowFetcher<S> fetch(window, rows);
    pass.for_each_plane(window.first, [&](auto* plane, float* y) JAX_CANN_INLINE_LAMBDA {
      pass.put(y, blend.of(fetch, plane));
    });
  }
}

// Adds the values to `total`.
template <class S, class P>
JAX_CANN_INLINE void sample_box(const Locator<S>& locator, const Box<S>& box, const P& pass,
                                int64_t first, Floats& total) {
  // For one plane, the test would cost more than it saves.
  if (pass.channels > 1 && is_outside(box, locator.axes(), pass.coordinates + first * S::kAxes)) {
    return pass.for_each_plane(
        first, [&](auto*, float* y) JAX_CANN_INLINE_LAMBDA { pass.put(y, Floats{}); });
  }
  const Blend<S> blend(box);
  BoxFetcher<S> fetch(locator, box.corner);
  pass.for_each_plane(first, [&](auto* plane, float* y) JAX_CANN_INLINE_LAMBDA {
    const Floats value = blend.of(fetch, plane);
    pass.put(y, value);
    total += value;
  });
}

// This and the next return false if some value is NaN.
template <class S, class P>
__attribute__((noinline)) bool sample_boxes(const Locator<S>& locator, Span<Box<S>> boxes,
                                            const P& given) {
  const P pass = given;
  Floats total = {};
  for (const Box<S>& box : boxes) sample_box(locator, box, pass, box.first, total);
  return !has_nan(total);
}

template <class S, class P>
__attribute__((noinline)) bool sample_patches(const Locator<S>& locator, const Patches<S>& patches,
                                              const P& given) {
  const P pass = given;
  const int64_t line = locator.axes()[1].stride, ahead = locator.ahead() + S::kWidth * line;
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
__attribute__((noinline)) void sample_planned(const Locator<S>& locator, const TileGrid<S>& grid,
                                              GroupSet groups, const Factors<S>* plans,
                                              const Pass<S, T>& given) {
  const Pass<S, T> pass = given;
  for (const int64_t group : groups) {
    const Factors<S>& plan = plans[group];
    with_fetcher(locator, plan, [&](auto fetch) JAX_CANN_INLINE_LAMBDA {
      const Blend<S> blend(plan);
      pass.for_each_plane(
          grid.first_of(group), [&](const T* plane, float* y) JAX_CANN_INLINE_LAMBDA {
            pass.put(y, blend.of(fetch, plane, plan.is_interior() ? nullptr : plan.pixel));
          });
    });
  }
}

template <class S>
using PatchesOf = std::conditional_t<kHasPatches<S>, Patches<S>, NoPatches>;

// A tile for schedule/passes.h.
template <class S>
struct ValueTile : TileTaps<S, Box<S>, Factors<S>, PatchesOf<S>> {
  using TileTaps<S, Box<S>, Factors<S>, PatchesOf<S>>::TileTaps;

  JAX_CANN_INLINE void add(const Job<S>& job, Range channels) {
    const Locator<S>& locator = job.locator;
    const Region part = {channels, this->points};
    alignas(Floats) float stage[kPlanesPerPass * S::kTilePoints];
    const View out =
        planes_to_put(job.y, part, this->grid.is_whole_vectors(), stage, S::kTilePoints);
    with_pass<Types::kPixels>(
        job, this->grid, part, out, [&](const auto& pass) JAX_CANN_INLINE_LAMBDA {
          if constexpr (kHasWindows<S>) {
            if (!this->windows.empty()) sample_windows(locator, this->windows, pass);
          }
          if (!sample_boxed(job, channels, pass)) this->plan_doubtful(job);
          this->prefetching_planned(job, channels, [&](GroupSet some) JAX_CANN_INLINE_LAMBDA {
            sample_planned(locator, this->grid, some, this->groups, pass);
          });
        });
    if (out.is_staged) write_planes(job.y, part, stage, out.stride);
  }

 private:
  template <class P>
  JAX_CANN_INLINE bool sample_boxed(const Job<S>& job, Range channels, const P& pass) const {
    const Locator<S>& locator = job.locator;
    bool is_sure = true;
    if constexpr (kHasPatches<S> && !P::kHasIntegers) {
      if (!this->patched.empty()) is_sure = sample_patches(locator, this->patches, pass);
    }
    if constexpr (kHasBoxes<S>) {
      this->prefetching_boxes(job, channels, [&](Span<Box<S>> some) JAX_CANN_INLINE_LAMBDA {
        is_sure &= sample_boxes(locator, some, pass);
      });
    }
    return is_sure;
  }
};

}  // namespace jax_cann::JAX_CANN_ISA::grid_sample
