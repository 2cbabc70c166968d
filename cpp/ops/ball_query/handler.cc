#include "ffi/call.h"
#include "ops/ball_query/arguments.h"

namespace jax_cann {
namespace {

void query(const Call& call) {
  if (const auto params = read_ball_query(call)) run_ball_query(*params, call.workers());
}

}  // namespace

std::vector<Handler> ball_query_handlers() {
  return {handler<query>("jax_cann_stack_ball_query_v1")};
}

}  // namespace jax_cann
