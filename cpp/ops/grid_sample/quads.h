// Reading a channels-last image of up to four channels: each quad of lanes is a point.
#pragma once

#include "ops/grid_sample/fetch.h"
#include "ops/grid_sample/walk.h"

namespace jax_cann::JAX_CANN_ISA {

inline bool has_narrow_rows(const Source& x) { return x.point_stride <= 4; }

template <class S, class T>
class QuadFetcher {
 public:
  QuadFetcher(const Planner<S>& planner, const T* rows, const Source& x)
      : planner_(planner), rows_(rows), stride_(static_cast<int32_t>(x.point_stride)) {
    const int64_t box = planner.row_start(Planner<S>::kRows - 1) + S::kWidth - 1;
    limit_ = static_cast<int32_t>(most(least(x.safe_pixels, INT32_MAX / 4) - box, 0));
  }

  JAX_CANN_INLINE bool can_fetch(const Footprint<S>& group) const {
    return group.is_box() && all(group.corner < limit_);
  }

  // Calls `use(tap, values)` for each tap, where quad q of `values[k]` is point 4 * q + k. Lanes
  // past the channels, and taps outside the image, are arbitrary.
  template <class Use>
  JAX_CANN_INLINE void fetch(const Footprint<S>& group, Use use) const {
    Ints offsets = group.corner * stride_;
    asm("" : "+m"(offsets));  // Loads are cheaper than moves out of the vector.
    const Corners corners(offsets);
    JAX_CANN_UNROLL_SOME
    for (int tap = 0; tap < S::kTaps; ++tap) {
      const T* taps = rows_ + (planner_.row_start(tap / S::kWidth) + tap % S::kWidth) * stride_;
      asm("" : "+r"(taps));  // As in for_each_row.
      if (tap % S::kWidth == 0 && S::place(tap, 1) == S::kWidth - 1) {
        prefetch_run(taps + corners.pixel[0], planner_.lines_ahead() * stride_, 4 * kLanes);
      }
      Floats values[4];
      JAX_CANN_UNROLL
      for (int k = 0; k < 4; ++k) {
        values[k] = load_quads(
            [&](int quad) JAX_CANN_INLINE_LAMBDA { return taps + corners.pixel[4 * quad + k]; });
      }
      use(tap, values);
    }
  }

 private:
  const Planner<S>& planner_;
  const T* rows_;
  int32_t stride_;
  // Below this corner, the quad at a box's last tap is inside the array, at a 32-bit offset.
  int32_t limit_;
};

}  // namespace jax_cann::JAX_CANN_ISA
