#include "ffi/call.h"
#include "ops/furthest_points/arguments.h"

namespace jax_cann {
namespace {

void sample(const Call& call) {
  if (const auto params = read_furthest_points(call)) run_furthest_points(*params, call.workers());
}

}  // namespace

std::vector<Handler> furthest_points_handlers() {
  return {handler<sample>("jax_cann_stack_furthest_point_sample_v1")};
}

}  // namespace jax_cann
