// Finishing a sum that several tasks have shared.
#pragma once

#include "base/workers.h"
#include "simd/vector.h"

namespace jax_cann::JAX_CANN_ISA {

// Each entry has `count` parts of `size` floats. They are added in order, whoever made them.
inline void add_up_parts(const float* parts, int64_t entries, int64_t count, int64_t size,
                         Elements totals, const Workers& workers) {
  workers.for_runs(entries, ceil_div(size, kLanes), 3.0 * count, [&](int64_t entry, Range vectors) {
    with_type(totals + entry * size, [&](auto* total) {
      for (int64_t i = vectors.begin * kLanes; i < vectors.end * kLanes; i += kLanes) {
        Floats sum = {};
        for (int64_t part = 0; part < count; ++part)
          sum += load_first(parts + (entry * count + part) * size + i, size - i);
        store_first(total + i, sum, size - i);
      }
    });
  });
}

}  // namespace jax_cann::JAX_CANN_ISA
