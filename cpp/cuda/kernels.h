// Each function queues one call's work on a stream, and returns without waiting for it.
#pragma once

#include "cuda/stream.h"
#include "ops/attention/params.h"
#include "ops/ball_query/params.h"
#include "ops/dropout/params.h"
#include "ops/furthest_points/params.h"
#include "ops/grid_sample/params.h"
#include "ops/knn/params.h"
#include "ops/roi_align/params.h"
#include "ops/stack_group_points/params.h"

namespace jax_cann::cuda {

void attention_forward(const Attention&, const Stream&);
void attention_grad_points(const Attention&, const Stream&);
void ball_query(const BallQuery&, const Stream&);
void dropout_draw(const DropoutDraw&, const Stream&);
void dropout_apply(const Dropout&, const Stream&);
// The only one that takes scratch memory.
void furthest_points(const FurthestPoints&, const Stream&);
void grid_sample_forward(const GridSample&, const Stream&);
void grid_sample_grad_grid(const GridSample&, const Stream&);
void knn(const Knn&, const Stream&);
void roi_align_forward(const RoiAlign&, const Stream&);
void stack_group_points_forward(const StackGroupPoints&, const Stream&);

// These sum with atomics, and throw unless the result is float32.
void attention_grad_value(const Attention&, const Stream&);
void grid_sample_grad_x(const GridSample&, const Stream&);
void roi_align_grad(const RoiAlign&, const Stream&);
void stack_group_points_grad(const StackGroupPoints&, const Stream&);

}  // namespace jax_cann::cuda
