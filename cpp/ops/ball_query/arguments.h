// Each function checks one call, for any platform. It gives nothing if the result is empty.
#pragma once

#include <optional>

#include "ffi/arguments.h"
#include "ops/ball_query/params.h"

namespace jax_cann {

inline std::optional<BallQuery> read_ball_query(const Arguments& call) {
  call.require_counts(5, 1);
  const Buffer xyz = call.operand(0, "xyz", 2), point_counts = call.operand(1, "xyz_batch_cnt", 1);
  const Buffer centres = call.operand(2, "centers", 2);
  const Buffer row_counts = call.operand(3, "centers_batch_cnt", 1);
  const Buffer radius = call.operand(4, "radius", 0), indices = call.result(0, "indices", 2);
  xyz.require_core({xyz.core[0], 3});
  centres.require_core({indices.core[0], 3});
  row_counts.require_core(point_counts.core);
  require(xyz.core[0] <= INT32_MAX, "xyz must have fewer than 2^31 points");
  constexpr auto kFloat32 = xla::ffi::DataType::F32;
  const ShapeView batch = indices.batch;
  const BallQuery params = {point_counts.counts(xyz.core[0], batch),
                            row_counts.counts(centres.core[0], batch),
                            indices.core[1],
                            xyz.as<float>(kFloat32),
                            xyz.within(batch),
                            centres.as<float>(kFloat32),
                            centres.within(batch),
                            radius.as<float>(kFloat32),
                            radius.within(batch),
                            indices.as<int32_t>(xla::ffi::DataType::S32)};
  if (indices.empty()) return std::nullopt;
  return params;
}

}  // namespace jax_cann
