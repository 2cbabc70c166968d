#include "ffi/call.h"
#include "ops/nms/arguments.h"

namespace jax_cann {

std::vector<Handler> nms_handlers() {
  return {handler<read_and_run<read_nms, run_nms>>("jax_cann_nms_v1")};
}

}  // namespace jax_cann
