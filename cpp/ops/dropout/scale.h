// y = x * kept / keep, for both kernels.
#pragma once

#include "ops/dropout/params.h"
#include "simd/vector.h"

namespace jax_cann::JAX_CANN_ISA {

// Elements are handled two vectors at a time, whose mask is whole bytes on every instruction set.
constexpr int64_t kPairSize = 2 * kLanes;

class Scaler {
 public:
  explicit Scaler(float keep)
      : kept_(splat(keep > 1 ? 1 : 1 / keep)),
        dropped_(splat(keep == keep ? 0 : keep)),
        survives_(splat(keep == 0 ? 0 : -1)) {}

  // Up to kPairSize of `count` elements. A dropped infinity becomes NaN, unless all is dropped.
  template <class X, class Y>
  JAX_CANN_INLINE void scale(const X* x, const Mask (&kept)[2], Y* y, int64_t count) const {
    prefetch_run(x, 2 * kStreamAhead, kPairSize);
    prefetch_run(y, 2 * kStreamAhead, kPairSize);
    JAX_CANN_UNROLL
    for (int half = 0; half < 2; ++half, x += kLanes, y += kLanes, count -= kLanes) {
      const Floats scaled =
          load_first(x, count) * select_negative(bits_as<Floats>(kept[half]), kept_, dropped_);
      store_first(y, keep_where(survives_, scaled), count);
      if (count <= kLanes) break;
    }
  }

 private:
  Floats kept_;
  Floats dropped_;
  Mask survives_;
};

// Where a run starts in each array.
struct Run {
  int64_t entry;
  int64_t size;
  float keep;
  Elements x;
  uint8_t* mask;
  Elements y;
};

inline Run run_of(const Dropout& params, int64_t index) {
  const int64_t entry = index * params.rows_per_run;
  return {entry,
          params.rows_per_run * params.length,
          params.keep[params.keep_batch.slice_of(entry)],
          params.x + params.x_batch.slice_of(entry) * params.length,
          params.mask + params.mask_batch.slice_of(entry) * ceil_div(params.length, 8),
          params.y + entry * params.length};
}

inline int64_t run_count(const Dropout& params) {
  return params.x_batch.entries() / params.rows_per_run;
}

}  // namespace jax_cann::JAX_CANN_ISA
