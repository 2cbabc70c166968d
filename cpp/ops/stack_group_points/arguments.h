// Each function checks one call, for any platform. It gives nothing if the result is empty.
#pragma once

#include <optional>

#include "ffi/arguments.h"
#include "ops/stack_group_points/params.h"

namespace jax_cann {

// Operands 1 to 3 are the same in both directions.
inline StackGroupPoints describe_groups(const Arguments& call, const Buffer& features,
                                        const Buffer& y, bool forward) {
  const Buffer point_counts = call.operand(1, "features_batch_cnt", 1);
  const Buffer indices = call.operand(2, "indices", 2);
  const Buffer row_counts = call.operand(3, "indices_batch_cnt", 1);
  row_counts.require_core(point_counts.core);
  y.require_core({indices.core[0], features.core[1], indices.core[1]});
  require(features.core[0] <= INT32_MAX, "features must have fewer than 2^31 points");
  const Shape batch =
      forward ? y.batch.copy() : whole_batch({&y, &point_counts, &indices, &row_counts, &features});
  return {point_counts.counts(features.core[0], batch),
          row_counts.counts(indices.core[0], batch),
          features.core[1],
          indices.core[1],
          features.floats(),
          features.within(batch),
          indices.as<int32_t>(xla::ffi::DataType::S32),
          indices.within(batch),
          y.floats(),
          y.within(batch)};
}

inline std::optional<StackGroupPoints> read_stack_group_points(const Arguments& call) {
  call.require_counts(4, 1);
  const Buffer features = call.operand(0, "features", 2), y = call.result(0, "y", 3);
  require(features.type == y.type, "features and y must have one dtype");
  const StackGroupPoints params = describe_groups(call, features, y, true);
  if (y.empty()) return std::nullopt;
  return params;
}

inline std::optional<StackGroupPoints> read_stack_group_points_grad(const Arguments& call) {
  call.require_counts(4, 1);
  const Buffer dy = call.operand(0, "dy", 3), dfeatures = call.result(0, "dfeatures", 2);
  const StackGroupPoints params = describe_groups(call, dfeatures, dy, false);
  if (dfeatures.empty()) return std::nullopt;
  return params;
}

}  // namespace jax_cann
