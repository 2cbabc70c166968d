#include "ffi/call.h"
#include "ops/stack_group_points/params.h"

namespace jax_cann {
namespace {

// Operands 1 to 3 are the same in both directions.
StackGroupPoints describe(const Call& call, const Buffer& features, const Buffer& y, bool forward) {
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

void forward(const Call& call) {
  call.require_counts(4, 1);
  const Buffer features = call.operand(0, "features", 2), y = call.result(0, "y", 3);
  require(features.type == y.type, "features and y must have one dtype");
  const StackGroupPoints params = describe(call, features, y, true);
  if (!y.empty()) run_stack_group_points_forward(params, call.workers(), params.lanes());
}

void grad(const Call& call) {
  call.require_counts(4, 1);
  const Buffer dy = call.operand(0, "dy", 3), dfeatures = call.result(0, "dfeatures", 2);
  const StackGroupPoints params = describe(call, dfeatures, dy, false);
  if (!dfeatures.empty()) run_stack_group_points_grad(params, call.workers(), params.lanes());
}

}  // namespace

std::vector<Handler> stack_group_points_handlers() {
  return {handler<forward>("jax_cann_stack_group_points_v1"),
          handler<grad>("jax_cann_stack_group_points_grad_v1")};
}

}  // namespace jax_cann
