// Prefetching the very taps of later groups, where points lie pixels apart in planes that come from
// memory. A guess at one distance would miss many of their cache lines, and each miss stalls.
#pragma once

#include "ops/grid_sample/kernels/job.h"

namespace jax_cann::JAX_CANN_ISA::grid_sample {

// Every lane prefetches, though neighbours share lines: a Zen 5 gains far less from one request for
// each.
template <class S>
__attribute__((noinline)) void prefetch_taps(const Job<S>& job, Range channels,
                                             const Ints& corner) {
  const auto* const pixels = reinterpret_cast<const uint32_t*>(&corner);
  with_type<Types::kPixels>(
      job.x.at(channels.begin, 0), [&](const auto* plane) JAX_CANN_INLINE_LAMBDA {
        count_as_effect();
        for (int64_t left = channels.size(); left > 0; --left, plane += job.x.channel_stride) {
          JAX_CANN_UNROLL_SOME
          for (int lane = 0; lane < kLanes; ++lane) {
            JAX_CANN_UNROLL
            for (int row = 0; row < Locator<S>::kRows; ++row)
              prefetch<Cache::kSecond>(plane + job.locator.row_start(row), pixels[lane]);
          }
        }
      });
}

// Calls `body(some)` to cover the numbers in `groups`, in order: all at once, or if their taps are
// cold one at a time. That keeps the prefetches out of the loops in `body`.
template <class S, class CornerOf, class Body>
JAX_CANN_INLINE void prefetching_taps(const Job<S>& job, Range channels, GroupSet groups,
                                      CornerOf corner_of, Body body) {
  constexpr int kGroupsAhead = tuning::tap_prefetch::kTapColumnsAhead / S::kWidth / kLanes;
  const bool is_cold = __builtin_expect(job.locator.is_cold(), false);
  GroupSet later = is_cold ? groups : GroupSet{};
  for (int due = 1 + kGroupsAhead; !groups.empty(); due = 1) {
    for (; due > 0 && !later.empty(); --due, ++later)
      prefetch_taps(job, channels, corner_of(*later));
    const GroupSet some = is_cold ? GroupSet{uint64_t{1} << *groups} : groups;
    body(some);
    groups = groups - some;
  }
}

// The same for a list, of which `body` gets a Span.
template <class S, class Item, class Body>
JAX_CANN_INLINE void prefetching_taps(const Job<S>& job, Range channels, Span<Item> items,
                                      Ints Item::* corner, Body body) {
  if (items.size() == 0) return;
  prefetching_taps(
      job, channels, GroupSet::first(items.size()),
      [&](int64_t i) -> const Ints& { return items.first[i].*corner; },
      [&](GroupSet some) JAX_CANN_INLINE_LAMBDA {
        body(Span<Item>{items.first + *some, items.first + some.last() + 1});
      });
}

}  // namespace jax_cann::JAX_CANN_ISA::grid_sample
