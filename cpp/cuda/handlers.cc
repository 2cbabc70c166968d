// Each handler is a C symbol with the name of its custom call.
#include "cuda/binding.h"
#include "cuda/kernels.h"
#include "ops/attention/arguments.h"
#include "ops/ball_query/arguments.h"
#include "ops/dropout/arguments.h"
#include "ops/furthest_points/arguments.h"
#include "ops/grid_sample/arguments.h"
#include "ops/knn/arguments.h"
#include "ops/roi_align/arguments.h"
#include "ops/stack_group_points/arguments.h"

namespace jax_cann::cuda {
namespace {

template <auto kRead, auto kQueue, Uses kUses = Uses::kCommandBuffers>
XLA_FFI_Error* handle(XLA_FFI_CallFrame* frame) {
  static const xla::ffi::Ffi* const bound = bind_handler(
      [](const Arguments& arguments, const Stream& stream) {
        if (const auto params = kRead(arguments)) kQueue(*params, stream);
      },
      kUses);
  return bound->Call(frame);
}

}  // namespace

#define JAX_CANN_HANDLER(name, ...)                                                 \
  extern "C" __attribute__((visibility("default"))) XLA_FFI_Error* jax_cann_##name( \
      XLA_FFI_CallFrame* frame) {                                                   \
    return handle<__VA_ARGS__>(frame);                                              \
  }

JAX_CANN_HANDLER(grid_sample_v1, read_grid_sample<true>, grid_sample_forward)
JAX_CANN_HANDLER(grid_sample_grad_x_v1, read_grid_sample_grad_x<true>, grid_sample_grad_x)
JAX_CANN_HANDLER(grid_sample_grad_grid_v1, read_grid_sample_grad_grid<true>, grid_sample_grad_grid)
JAX_CANN_HANDLER(pixel_sample_v1, read_grid_sample<false>, grid_sample_forward)
JAX_CANN_HANDLER(pixel_sample_grad_x_v1, read_grid_sample_grad_x<false>, grid_sample_grad_x)
JAX_CANN_HANDLER(pixel_sample_grad_grid_v1, read_grid_sample_grad_grid<false>,
                 grid_sample_grad_grid)
JAX_CANN_HANDLER(dropout_draw_v1, read_dropout_draw, dropout_draw)
JAX_CANN_HANDLER(dropout_apply_v1, read_dropout_apply, dropout_apply)
JAX_CANN_HANDLER(stack_group_points_v1, read_stack_group_points, stack_group_points_forward)
JAX_CANN_HANDLER(stack_group_points_grad_v1, read_stack_group_points_grad, stack_group_points_grad)
JAX_CANN_HANDLER(deformable_attn_v1, read_attention, attention_forward)
JAX_CANN_HANDLER(deformable_attn_grad_value_v1, read_attention_grad_value, attention_grad_value)
JAX_CANN_HANDLER(deformable_attn_grad_points_v1, read_attention_grad_points, attention_grad_points)
JAX_CANN_HANDLER(roi_align_v1, read_roi_align, roi_align_forward)
JAX_CANN_HANDLER(roi_align_grad_v1, read_roi_align_grad, roi_align_grad)
JAX_CANN_HANDLER(stack_knn_v1, read_knn, knn)
JAX_CANN_HANDLER(stack_ball_query_v1, read_ball_query, ball_query)
JAX_CANN_HANDLER(stack_furthest_point_sample_v1, read_furthest_points, furthest_points,
                 Uses::kScratch)

}  // namespace jax_cann::cuda
