// Each function checks one call, for any platform. It gives nothing if the result is empty.
#pragma once

#include <optional>

#include "ffi/arguments.h"
#include "ops/interpolate_points/params.h"

namespace jax_cann {

// Operands 1 to 3 are the same in all three calls. `result` is one of the other buffers.
inline std::optional<PointInterpolation> describe_interpolation(const Arguments& call,
                                                                const Buffer& features,
                                                                const Buffer& weights,
                                                                const Buffer& y,
                                                                const Buffer& result) {
  call.require_counts(5, 1);
  const Buffer point_counts = call.operand(1, "features_batch_cnt", 1);
  const Buffer indices = call.operand(2, "indices", 2);
  const Buffer row_counts = call.operand(3, "indices_batch_cnt", 1);
  row_counts.require_core(point_counts.core);
  weights.require_core(indices.core);
  y.require_core({indices.core[0], features.core[1]});
  require(features.core[0] <= INT32_MAX, "features must have fewer than 2^31 points");
  const bool is_summed = &result == &features;
  require(features.type == (is_summed ? xla::ffi::DataType::F32 : y.type),
          "features must have the dtype of y, and their gradient must be float32");
  const Shape batch =
      is_summed ? whole_batch({&y, &point_counts, &indices, &row_counts, &weights, &features})
                : result.batch.copy();
  const PointInterpolation params = {point_counts.counts(features.core[0], batch),
                                     row_counts.counts(indices.core[0], batch),
                                     features.core[1],
                                     indices.core[1],
                                     features.floats(),
                                     features.within(batch),
                                     indices.int32s(),
                                     indices.within(batch),
                                     weights.float32s(),
                                     weights.within(batch),
                                     y.floats(),
                                     y.within(batch)};
  if (result.empty()) return std::nullopt;
  return params;
}

inline std::optional<PointInterpolation> read_interpolation(const Arguments& call) {
  const Buffer y = call.result(0, "y", 2);
  return describe_interpolation(call, call.operand(0, "features", 2), call.operand(4, "weights", 2),
                                y, y);
}

inline std::optional<PointInterpolation> read_interpolation_grad_features(const Arguments& call) {
  const Buffer dfeatures = call.result(0, "dfeatures", 2);
  return describe_interpolation(call, dfeatures, call.operand(4, "weights", 2),
                                call.operand(0, "dy", 2), dfeatures);
}

inline std::optional<PointInterpolation> read_interpolation_grad_weights(const Arguments& call) {
  const Buffer dweights = call.result(0, "dweights", 2);
  return describe_interpolation(call, call.operand(4, "features", 2), dweights,
                                call.operand(0, "dy", 2), dweights);
}

}  // namespace jax_cann
