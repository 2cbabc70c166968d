// Parallel loops on a thread pool that someone else owns.
#pragma once

#include <cstdint>
#include <functional>

#include "base/integers.h"

namespace jax_cann {

// The cores that this process may run on.
int usable_cores();

class Workers {
 public:
  using Schedule = std::function<void(std::function<void()>)>;

  // `threads` counts the caller. `schedule` may start a helper late, or never.
  Workers(int threads, Schedule schedule);

  int threads() const { return threads_; }
  // How many threads are worth waking for about `cycles` of work.
  int threads_for(double cycles) const;

  // Calls `body(range)` on disjoint ranges that cover [0, count), and returns when all are done.
  // `cycles_each` is a rough cost of one item. An exception in `body` is thrown again here.
  template <class Body>
  void for_ranges(int64_t count, double cycles_each, const Body& body) const {
    run(count, cycles_each, &body,
        [](const void* erased, Range range) { (*static_cast<const Body*>(erased))(range); });
  }

  // The same, with one call of `body(item)` for each item.
  template <class Body>
  void for_each(int64_t count, double cycles_each, const Body& body) const {
    for_ranges(count, cycles_each, [&](Range range) {
      for (int64_t item = range.begin; item < range.end; ++item) body(item);
    });
  }

  // Covers `groups` groups of `count` items each with calls of `body(group, items)`.
  template <class Body>
  void for_runs(int64_t groups, int64_t count, double cycles_each, const Body& body) const {
    for_ranges(groups * count, cycles_each,
               [&](Range range) { for_each_run_of(range, count, body); });
  }

 private:
  void run(int64_t count, double cycles_each, const void* body,
           void (*invoke)(const void*, Range)) const;
  void share_out(int threads, int64_t count, double cycles_each, const void* body,
                 void (*invoke)(const void*, Range)) const;

  int threads_;
  Schedule schedule_;
};

}  // namespace jax_cann
