// The checks that the searches share, for any platform.
#pragma once

#include "ffi/arguments.h"
#include "neighbours/search.h"

namespace jax_cann {

// From the first four operands.
inline Search read_search(const Arguments& call, const Buffer& indices) {
  const Buffer xyz = call.operand(0, "xyz", 2), point_counts = call.operand(1, "xyz_batch_cnt", 1);
  const Buffer centres = call.operand(2, "centers", 2);
  const Buffer row_counts = call.operand(3, "centers_batch_cnt", 1);
  xyz.require_core({xyz.core[0], 3});
  centres.require_core({indices.core[0], 3});
  row_counts.require_core(point_counts.core);
  require(xyz.core[0] <= INT32_MAX, "xyz must have fewer than 2^31 points");
  require(centres.core[0] <= INT32_MAX, "centers must have fewer than 2^31 points");
  const ShapeView batch = indices.batch;
  return {point_counts.counts(xyz.core[0], batch),
          row_counts.counts(centres.core[0], batch),
          indices.core[1],
          xyz.float32s(),
          xyz.within(batch),
          centres.float32s(),
          centres.within(batch),
          indices.int32s()};
}

}  // namespace jax_cann
