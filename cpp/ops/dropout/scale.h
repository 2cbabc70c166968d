// y = x * kept / keep, for both kernels.
#pragma once

#include "base/streaming.h"
#include "ops/dropout/params.h"
#include "simd/vector.h"

namespace jax_cann::JAX_CANN_ISA::dropout {

// Elements are handled two vectors at a time, whose mask is whole bytes on every instruction set.
constexpr int64_t kPairSize = 2 * kLanes;

class Scaler {
 public:
  Scaler(float keep, bool streams)
      : kept_(splat(keep > 1 ? 1 : 1 / keep)),
        dropped_(splat(keep == keep ? 0 : keep)),
        survives_(splat(keep == 0 ? 0 : -1)),
        streams_(streams) {}

  // Up to kPairSize of `count` elements. A dropped infinity becomes NaN, unless all is dropped.
  template <class X, class Y>
  JAX_CANN_INLINE void scale(const X* x, const Mask (&kept)[2], Y* y, int64_t count) const {
    prefetch_run(x, 2 * kStreamAhead, kPairSize);
    if (!streams_) prefetch_run(y, 2 * kStreamAhead, kPairSize);
    JAX_CANN_UNROLL
    for (int half = 0; half < 2; ++half, x += kLanes, y += kLanes, count -= kLanes) {
      const Floats scaled =
          load_first(x, count) * select_negative(bits_as<Floats>(kept[half]), kept_, dropped_);
      const Floats values = keep_where(survives_, scaled);
      streams_&& count >= kLanes ? stream(y, values) : store_first(y, values, count);
      if (count <= kLanes) break;
    }
  }

 private:
  Floats kept_;
  Floats dropped_;
  Mask survives_;
  bool streams_;
};

// Where a run starts in each array.
struct Run {
  int64_t entry;
  int64_t size;
  float keep;
  Elements x;
  uint8_t* mask;
  Elements y;
  bool streams;  // y is aligned to a cache line, and should bypass the caches
};

inline Run run_of(const Dropout& params, int64_t index, const Streaming& streaming) {
  const int64_t entry = index * params.rows_per_run;
  const Elements y = params.y + entry * params.length;
  return {entry,
          params.rows_per_run * params.length,
          params.keep[params.keep_batch.slice_of(entry)],
          params.x + params.x_batch.slice_of(entry) * params.length,
          params.mask + params.mask_batch.slice_of(entry) * ceil_div(params.length, 8),
          y,
          streaming.is_on() && reinterpret_cast<uintptr_t>(y.data) % kCacheLine == 0};
}

inline Streaming streaming_of(std::string_view kernel, const Dropout& params) {
  const int64_t size = size_of(params.y.dtype);
  return Streaming(kernel, params.x_batch.entries() * params.length * size,
                   {params.length, size, size_of(params.x.dtype)});
}

inline int64_t run_count(const Dropout& params) {
  return params.x_batch.entries() / params.rows_per_run;
}

}  // namespace jax_cann::JAX_CANN_ISA::dropout
