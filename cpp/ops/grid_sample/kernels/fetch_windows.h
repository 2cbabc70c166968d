// Reading the taps of a window.
#pragma once

#include "ops/grid_sample/geometry/windows.h"

namespace jax_cann::JAX_CANN_ISA::grid_sample {

struct WindowRows {
  int64_t stride;
  int64_t ahead;  // from a window's centre to the last row of one in a later tile
};

template <class S>
JAX_CANN_INLINE WindowRows rows_of_windows(const Locator<S>& locator) {
  const int64_t stride = locator.axes()[1].stride;
  return {stride, locator.ahead() + S::kWidth / 2 * stride};
}

// A fetcher, as in fetch.h. The pixels of a row are kStep elements apart.
template <class S, int kStep = 1>
class WindowFetcher {
 public:
  JAX_CANN_INLINE WindowFetcher(const Window& window, WindowRows rows)
      : leans_{window.leans[0], window.leans[1]},
        first_run_(window.runs[0]),
        to_last_run_(window.runs[kRunsPerVector - 1] - first_run_),
        rows_(rows) {}

  template <class T, class Use>
  JAX_CANN_INLINE void operator()(const T* plane, Use use) const {
    const T* const centre = plane + first_run_;
    prefetch(centre, rows_.ahead);
    Floats taps[kWidth], before[kWidth];
    JAX_CANN_UNROLL
    for (int row = 0; row < kWidth; ++row) {
      const bool is_far = row == kWidth - 1;
      if (is_far) fetch_row(centre - kReach * rows_.stride, before);
      fetch_row(centre + (row + 1 - kReach) * rows_.stride, taps);
      JAX_CANN_UNROLL
      for (int k = 0; k < kWidth; ++k) {
        use(row * kWidth + k, is_far ? select_negative(leans_[1], before[k], taps[k]) : taps[k]);
      }
    }
  }

 private:
  static constexpr int kWidth = S::kWidth, kReach = kWidth / 2;

  // In a plane, every other column is loaded, and those between are shuffled from them.
  template <class T>
  JAX_CANN_INLINE void fetch_row(const T* centre, Floats (&taps)[kWidth]) const {
    Floats columns[kWidth + 1];
    JAX_CANN_UNROLL
    for (int k = 0; k <= kWidth; k += kStep == 1 ? 2 : 1) {
      columns[k] = in_register(load_runs([&](int run) JAX_CANN_INLINE_LAMBDA {
        return centre + run * to_last_run_ + (k - kReach) * kStep;
      }));
      if (kStep == 1 && k > 0)
        columns[k - 1] = shuffle<in_quads<1, 2, 5, 6>>(columns[k - 2], columns[k]);
    }
    JAX_CANN_UNROLL
    for (int k = 1; k < kWidth; ++k) taps[k - 1] = columns[k];
    taps[kWidth - 1] = select_negative(leans_[0], columns[0], columns[kWidth]);
  }

  Floats leans_[2];
  int64_t first_run_;
  int64_t to_last_run_;
  WindowRows rows_;
};

}  // namespace jax_cann::JAX_CANN_ISA::grid_sample
