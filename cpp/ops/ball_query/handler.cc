#include "ffi/call.h"
#include "ops/ball_query/arguments.h"

namespace jax_cann {

std::vector<Handler> ball_query_handlers() {
  return {handler<read_and_run<read_ball_query, run_ball_query>>("jax_cann_stack_ball_query_v1")};
}

}  // namespace jax_cann
