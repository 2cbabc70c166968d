// The contract, as plain loops in double precision. It shares no code with the kernels.
#pragma once

#include "ops/ball_query/params.h"
#include "ops/dropout/params.h"
#include "ops/extract_glimpse/params.h"
#include "ops/furthest_points/params.h"
#include "ops/ger/params.h"
#include "ops/grid_sample/params.h"
#include "ops/stack_group_points/params.h"

namespace jax_cann::reference {

void ball_query(const BallQuery&);
void dropout_apply(const Dropout&);
void dropout_draw(const DropoutDraw&);
void furthest_points(const FurthestPoints&);
void ger(const Ger&);
void ger_grad(const GerGrad&);
void glimpse(const Glimpse&);
void grid_sample_forward(const GridSample&);
void grid_sample_grad_grid(const GridSample&);
void grid_sample_grad_x(const GridSample&);
void stack_group_points_forward(const StackGroupPoints&);
void stack_group_points_grad(const StackGroupPoints&);

inline int64_t slice_of(const BatchMap& map, int64_t entry) {
  if (map.batch().empty()) return entry;
  int64_t slice = 0, below = map.entries();
  for (size_t axis = 0; axis < map.batch().size(); ++axis) {
    const int64_t size = map.batch()[axis], own = map.own()[axis];
    below /= size;
    slice = slice * own + entry / below % size * own / size;
  }
  return slice;
}

}  // namespace jax_cann::reference
