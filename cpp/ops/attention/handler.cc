#include "ffi/call.h"
#include "ops/attention/arguments.h"

namespace jax_cann {

std::vector<Handler> attention_handlers() {
  return {
      handler<read_and_run<read_attention, run_attention_forward>>("jax_cann_deformable_attn_v1"),
      handler<read_and_run<read_attention_grad_value, run_attention_grad_value>>(
          "jax_cann_deformable_attn_grad_value_v1"),
      handler<read_and_run<read_attention_grad_points, run_attention_grad_points>>(
          "jax_cann_deformable_attn_grad_points_v1")};
}

}  // namespace jax_cann
