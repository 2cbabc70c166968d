#include "ffi/call.h"
#include "ops/roi_align/arguments.h"

namespace jax_cann {

std::vector<Handler> roi_align_handlers() {
  return {
      handler<read_and_run<read_roi_align, run_roi_align_forward>>("jax_cann_roi_align_v1"),
      handler<read_and_run<read_roi_align_grad, run_roi_align_grad>>("jax_cann_roi_align_grad_v1")};
}

}  // namespace jax_cann
