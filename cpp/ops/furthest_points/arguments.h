// Each function checks one call, for any platform. It gives nothing if the result is empty.
#pragma once

#include <optional>

#include "ffi/arguments.h"
#include "ops/furthest_points/params.h"

namespace jax_cann {

inline std::optional<FurthestPoints> read_furthest_points(const Arguments& call) {
  call.require_counts(2, 1);
  const Buffer xyz = call.operand(0, "xyz", 2), counts = call.operand(1, "xyz_batch_cnt", 1);
  const Buffer indices = call.result(0, "indices", 2);
  xyz.require_core({xyz.core[0], 3});
  counts.require_core({indices.core[0]});
  require(xyz.core[0] <= INT32_MAX, "xyz must have fewer than 2^31 points");
  const FurthestPoints params = {counts.counts(xyz.core[0], indices.batch), indices.core[1],
                                 xyz.as<float>(xla::ffi::DataType::F32), xyz.within(indices.batch),
                                 indices.as<int32_t>(xla::ffi::DataType::S32)};
  if (indices.empty()) return std::nullopt;
  return params;
}

}  // namespace jax_cann
