// Random calls on point clouds.
#include "builder.h"

namespace jax_cann {

void Builder::group() {
  const bool forward = below(2);
  const int64_t points = forward && below(8) == 0 ? 0 : size(2000), channels = awkward(),
                clouds = below(5);
  const bool has_long_rows = below(8) == 0;
  const int64_t rows = !forward && below(8) == 0 ? 0 : has_long_rows ? 1 + below(3) : size(2000);
  const int64_t samples = has_long_rows ? 1000 + below(1100) : awkward();
  const BatchMap features = shared(), counts = shared(), indices = shared(),
                 y = forward ? whole() : shared();
  const DType type = dtype();
  const StackGroupPoints params = {
      {points, clouds, integers(counts.slices() * clouds, 0, points), counts},
      {rows, clouds, integers(counts.slices() * clouds, 0, rows), counts},
      channels,
      samples,
      array(!forward, type, features.slices() * points * channels),
      features,
      integers(indices.slices() * rows * samples, -1, points / pick({1, 2})),
      indices,
      array(forward, forward ? type : dtype(), y.slices() * rows * channels * samples),
      y};
  if (forward)
    return finish("stack_group_points", params, reference::stack_group_points_forward,
                  run_stack_group_points_forward, cuda::stack_group_points_forward);
  case_.cuda_uses_atomics = true;
  case_.slack = 3e-4f;
  finish("stack_group_points_grad", params, reference::stack_group_points_grad,
         run_stack_group_points_grad,
         summing<StackGroupPoints, &StackGroupPoints::features, cuda::stack_group_points_grad>);
}

void Builder::clouds() {
  const int64_t points = below(8) == 0 ? 0 : size(3000) * pick({1, 1, 9}), clouds = 1 + below(3);
  const int64_t rows = size(600) * pick({1, 5}), samples = awkward();
  const BatchMap xyz = shared(), counts = shared(), centres = shared();
  const float scale = pick({1.0f, 1.0f, 1e-20f, 1e30f});
  const bool is_wild = below(2);
  const int64_t clusters = pick({1, 1, 2, 12});
  const auto coordinate = [&](int64_t i) {
    if (is_wild && below(32) == 0) return pick<float>({NAN, INFINITY, -INFINITY, 3e38f, -3e38f, 0});
    return scale * (between(-1, 1) + 100 * (i / 3 % clusters));
  };
  const auto counts_of = [&](int64_t total) {
    return Counts{total, clouds, integers(counts.slices() * clouds, 0, total), counts};
  };
  const auto indices = [&](int64_t count) {
    return static_cast<int32_t*>(result(DType::kFloat32, whole().entries() * count * 4).data);
  };
  const float* cloud = filled<float>(xyz.slices() * points * 3, coordinate);
  if (below(3) == 0) {
    return finish("furthest_points",
                  FurthestPoints{counts_of(points), samples, cloud, xyz, indices(clouds * samples)},
                  reference::furthest_points, run_furthest_points, cuda::furthest_points);
  }
  const bool is_ball = below(2);
  // Past 128, the nearest are kept in heaps.
  const int64_t wanted = is_ball || is_large_ || below(4) ? samples : 130 + below(20);
  const Search search = {counts_of(points),
                         counts_of(rows),
                         wanted,
                         cloud,
                         xyz,
                         filled<float>(centres.slices() * rows * 3, coordinate),
                         centres,
                         indices(rows * wanted)};
  if (!is_ball) {
    return finish("knn", Knn{search, reinterpret_cast<float*>(indices(rows * wanted))},
                  reference::knn, run_knn, cuda::knn);
  }
  const auto radius = [&](int64_t) {
    return scale * pick<float>({0.1f, 0.3f, 1, 1e-9f, 0, -1, NAN, INFINITY});
  };
  finish("ball_query", BallQuery{search, filled<float>(centres.slices(), radius), centres},
         reference::ball_query, run_ball_query, cuda::ball_query);
}

void Builder::interpolation() {
  const int direction = below(3);
  const auto size_of_axis = [&](bool is_in_result, int64_t count) {
    return !is_in_result && below(8) == 0 ? 0 : count;
  };
  const int64_t points = size_of_axis(direction == 1, size(2000)),
                rows = size_of_axis(direction != 1, size(4000));
  const int64_t channels = size_of_axis(direction != 2, awkward()), clouds = below(4);
  const int64_t samples = size_of_axis(direction == 2, 1 + below(9));
  const BatchMap features = shared(), counts = shared(), indices = shared();
  const BatchMap y = direction == 0 ? whole() : shared(),
                 weights = direction == 2 ? whole() : shared();
  const DType type = dtype();
  const PointInterpolation params = {
      {points, clouds, integers(counts.slices() * clouds, 0, points), counts},
      {rows, clouds, integers(counts.slices() * clouds, 0, rows), counts},
      channels,
      samples,
      array(direction == 1, direction == 1 ? DType::kFloat32 : type,
            features.slices() * points * channels),
      features,
      integers(indices.slices() * rows * samples, -1, points / pick({1, 2})),
      indices,
      static_cast<float*>(
          array(direction == 2, DType::kFloat32, weights.slices() * rows * samples, true).data),
      weights,
      array(direction == 0, type, y.slices() * rows * channels),
      y};
  case_.slack = 3e-4f;
  if (direction == 0)
    finish("interpolation", params, reference::interpolation<0>, run_interpolation_forward);
  if (direction == 1)
    finish("interpolation_grad_features", params, reference::interpolation<1>,
           run_interpolation_grad_features);
  if (direction == 2)
    finish("interpolation_grad_weights", params, reference::interpolation<2>,
           run_interpolation_grad_weights);
}

}  // namespace jax_cann
