#include "ffi/call.h"
#include "ops/knn/arguments.h"

namespace jax_cann {

std::vector<Handler> knn_handlers() {
  return {handler<read_and_run<read_knn, run_knn>>("jax_cann_stack_knn_v1")};
}

}  // namespace jax_cann
