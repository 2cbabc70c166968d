// The contract, as plain loops in double precision. It shares no code with the kernels.
#pragma once

#include <vector>
#include "ops/ball_query/params.h"

#include "halves.h"
#include "ops/attention/params.h"
#include "ops/dropout/params.h"
#include "ops/extract_glimpse/params.h"
#include "ops/furthest_points/params.h"
#include "ops/ger/params.h"
#include "ops/grid_sample/params.h"
#include "ops/interpolate_points/params.h"
#include "ops/knn/params.h"
#include "ops/nms/params.h"
#include "ops/roi_align/params.h"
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
void knn(const Knn&);
void nms(const Nms&);
void stack_group_points_forward(const StackGroupPoints&);
void stack_group_points_grad(const StackGroupPoints&);
// 0 is forward, 1 the gradient in the table of rows, and 2 that in the rest.
template <int kDirection>
void attention(const Attention&);
template <int kDirection>
void interpolation(const PointInterpolation&);
template <bool kIsForward>
void roi_align(const RoiAlign&);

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

inline void write_sums(Elements result, const std::vector<double>& sums) {
  for (size_t i = 0; i < sums.size(); ++i) halves::set_value(result, i, sums[i]);
}

}  // namespace jax_cann::reference
