#include "ffi/call.h"
#include "ops/ball_query/params.h"

namespace jax_cann {
namespace {

void query(const Call& call) {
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
  if (!indices.empty()) run_ball_query(params, call.workers());
}

}  // namespace

std::vector<Handler> ball_query_handlers() {
  return {handler<query>("jax_cann_stack_ball_query_v1")};
}

}  // namespace jax_cann
