// Each tap's dot product with dy, in a channels-first image: each lane is a point.
#pragma once

#include "ops/grid_sample/kernels/fetch_windows.h"
#include "ops/grid_sample/kernels/grad_grid/slopes.h"
#include "ops/grid_sample/kernels/pass.h"

namespace jax_cann::JAX_CANN_ISA::grid_sample {

// One pass's share of the dot products of the group that starts at `first`.
template <class S, class P, class Fetch>
JAX_CANN_INLINE void add_dots(const P& pass, bool is_first_pass, int64_t first, Fetch& fetch,
                              Dots<S>* all_dots) {
  Dots<S>& dots = all_dots[group_at(first)];
  Dots<S> sums = {};
  if (!is_first_pass) {
    JAX_CANN_UNROLL
    for (int tap = 0; tap < S::kTaps; ++tap) sums[tap] = dots[tap];
  }
  pass.for_each_plane(first, [&](auto* plane, const float* dy) JAX_CANN_INLINE_LAMBDA {
    prefetch(dy, kStreamAhead);
    const Floats upstream = load(dy);
    fetch(plane, [&](int tap, Floats values)
                     JAX_CANN_INLINE_LAMBDA { sums[tap] = mul_add(values, upstream, sums[tap]); });
  });
  JAX_CANN_UNROLL
  for (int tap = 0; tap < S::kTaps; ++tap) dots[tap] = sums[tap];
}

template <class S, class P>
__attribute__((noinline)) void dot_windows(const Locator<S>& locator, const Windows<S>& windows,
                                           const P& given, bool is_first_pass, Dots<S>* dots) {
  const P pass = given;
  const WindowRows rows = rows_of_windows(locator);
  for (const Window& window : windows) {
    const WindowFetcher<S> fetch(window, rows);
    add_dots<S>(pass, is_first_pass, window.first, fetch, dots);
  }
}

template <class S, class P>
__attribute__((noinline)) void dot_boxes(const Locator<S>& locator, Span<SlopedBox<S>> boxes,
                                         const P& given, bool is_first_pass, Dots<S>* dots) {
  const P pass = given;
  for (const SlopedBox<S>& box : boxes) {
    BoxFetcher<S> fetch(locator, box.corner);
    add_dots<S>(pass, is_first_pass, box.first, fetch, dots);
  }
}

template <class S, class T>
__attribute__((noinline)) void dot_planned(const Locator<S>& locator, const SlopedTaps<S>& plan,
                                           GroupSet groups, const Pass<S, T>& given,
                                           bool is_first_pass, Dots<S>* dots) {
  const Pass<S, T> pass = given;
  for (const int64_t group : groups) {
    with_fetcher(locator, plan.groups[group], [&](auto fetch) JAX_CANN_INLINE_LAMBDA {
      add_dots<S>(pass, is_first_pass, plan.grid.first_of(group), fetch, dots);
    });
  }
}

template <class S>
JAX_CANN_INLINE void dots_from_planes(const Job<S>& job, const SlopedTaps<S>& plan, Range channels,
                                      Dots<S>* dots) {
  const Region part = {channels, plan.points};
  alignas(Floats) float stage[kPlanesPerPass * S::kTilePoints];
  const View dy = read_tile(job.y, part, plan.grid.is_whole_vectors(), stage, S::kTilePoints);
  with_pass(job, plan.grid, part, dy, [&](const auto& pass) JAX_CANN_INLINE_LAMBDA {
    const bool is_first = channels.begin == 0;
    if constexpr (kHasWindows<S>) {
      if (!plan.windows.empty()) dot_windows(job.locator, plan.windows, pass, is_first, dots);
    }
    if constexpr (kHasBoxes<S>) {
      plan.prefetching_boxes(job, channels, [&](Span<SlopedBox<S>> some) JAX_CANN_INLINE_LAMBDA {
        dot_boxes(job.locator, some, pass, is_first, dots);
      });
    }
    plan.prefetching_planned(job, channels, [&](GroupSet some) JAX_CANN_INLINE_LAMBDA {
      dot_planned(job.locator, plan, some, pass, is_first, dots);
    });
  });
}

}  // namespace jax_cann::JAX_CANN_ISA::grid_sample
