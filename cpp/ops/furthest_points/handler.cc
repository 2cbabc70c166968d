#include "ffi/call.h"
#include "ops/furthest_points/params.h"

namespace jax_cann {
namespace {

void sample(const Call& call) {
  call.require_counts(2, 1);
  const Buffer xyz = call.operand(0, "xyz", 2), counts = call.operand(1, "xyz_batch_cnt", 1);
  const Buffer indices = call.result(0, "indices", 2);
  xyz.require_core({xyz.core[0], 3});
  counts.require_core({indices.core[0]});
  require(xyz.core[0] <= INT32_MAX, "xyz must have fewer than 2^31 points");
  const FurthestPoints params = {counts.counts(xyz.core[0], indices.batch), indices.core[1],
                                 xyz.as<float>(xla::ffi::DataType::F32), xyz.within(indices.batch),
                                 indices.as<int32_t>(xla::ffi::DataType::S32)};
  if (!indices.empty()) run_furthest_points(params, call.workers());
}

}  // namespace

std::vector<Handler> furthest_points_handlers() {
  return {handler<sample>("jax_cann_stack_furthest_point_sample_v1")};
}

}  // namespace jax_cann
