// Random calls of grid_sample.
#include "builder.h"

namespace jax_cann {

using grid_sample::Kernel;

// A third of the time, makes a call's x integers, among them the extremes, and mostly its y too.
void Builder::finish_forward(GridSample params) {
  case_.slack = 1e-5f;
  if (below(3) > 0)
    return finish("grid_sample", params, reference::grid_sample_forward, Kernel::kForward,
                  cuda::grid_sample_forward);
  const DType type = pick({DType::kUInt8, DType::kUInt8, DType::kUInt16, DType::kInt16});
  const float reach = type == DType::kUInt8 ? 300 : 70000;
  params.x = floats(type, params.x_batch.slices() * params.pixels * params.channels, [&](int64_t) {
    return between(type == DType::kInt16 ? -0.6f : -0.1f, 1) * reach;
  });
  case_.results.clear();
  params.y = array(true, pick({type, type, DType::kFloat32}),
                   params.y_batch.slices() * params.points * params.channels);
  // A sum that is near a tie may round either way.
  case_.slack = params.interpolation == Interpolation::kNearest ? 0
                : is_integer(params.y.dtype)                    ? 1
                                                                : 1e-5f * reach;
  finish("grid_sample of integers", params, reference::grid_sample_forward, Kernel::kForward);
}

void Builder::sampling() {
  // The commonest call has the most ways to go.
  const bool is_picture = below(4) == 0;
  const int direction = below(3), axes = is_picture ? 2 : 2 + below(2);
  const auto interpolation = static_cast<Interpolation>(is_picture ? direction == 2 || below(4) > 0
                                                        : direction == 2 ? 1 + below(2)
                                                                         : below(3));
  const bool is_flow = below(3) == 0, has_holes = below(4) == 0;
  const bool is_stack = !is_flow && !is_large_ && below(3) == 0;
  if (is_stack) batch_ = {2 + below(pick({8, 100})), 1};
  const bool is_turned = is_flow && axes == 2 && below(3) == 0;
  const auto side = [&](int64_t large) {
    return static_cast<int32_t>(is_large_  ? size(large)
                                : is_stack ? 1 + below(9)
                                : is_turned
                                    ? 30 + below(pick({40, 40, 140}))
                                    : 1 + below(is_flow || is_picture ? least(large, 40) : 20));
  };
  // Round widths and columns have paths of their own.
  const int32_t width = direction == 1 && below(8) == 0 ? 48 : below(12) == 0 ? 1 : side(120);
  const int32_t height = side(axes == 2 ? 160 : 20), depth = axes == 3 ? side(8) : 1;
  const int64_t pixels = width * height * depth;
  const int64_t channels = direction == 2 && below(16) == 0 ? 0
                           : is_picture || is_turned        ? pick({1, 1, 2, 3, 4})
                           : below(8) == 0                  ? pick({32, 64, 76})
                                                            : awkward();
  const int64_t points = direction == 1 && below(16) == 0 ? 0
                         : is_turned                      ? pixels
                         : is_flow ? pixels - below(least(pixels, 3))
                                   : size(8000) * (is_large_ || is_stack ? 1 : pick({1, 1, 9}));
  const auto given = [&] { return is_stack ? whole() : shared(); };
  const BatchMap x_batch = given(), grid_batch = given(),
                 y_batch = direction == 0 ? whole() : given();
  const float reach = pick({0.5f, 1.0f, 1.1f, 4.0f});
  const bool is_raster = below(2), is_wild = below(2), normalized = below(3) > 0;
  const float shift = between(-2, 2), jitter = pick({0.0f, 0.4f, 0.7f});
  const float pace = pick({1.0f, 1.0f, 1.0f, 0.4f, 1.7f, -1.0f});
  const auto coordinate = [&](int64_t i) {
    if (is_wild && below(is_flow ? 128 : 16) == 0)
      return pick<float>({NAN, INFINITY, -INFINITY, 1e30f, -3e38f, 1, -1, 4e7f});
    const int64_t point = i / axes % points, axis = (i + is_turned) % axes;
    const int32_t length = axis == 0 ? width : axis == 1 ? height : depth;
    const int64_t own = point / (axis == 0 ? 1 : axis == 1 ? width : width * height) % length;
    const float along = static_cast<float>(point) / (axis == 0 ? width : points);
    const float value = is_flow ? pace * (2 * (own + shift + between(-jitter, jitter)) / length - 1)
                        : is_raster ? reach * (2 * (along - std::floor(along)) - 1)
                                    : between(-reach, reach);
    return normalized ? value : (value + 1) * length / 2;
  };
  GridSample params = {
      axes,
      {width, height, depth},
      pixels,
      channels,
      points,
      points % width == 0 ? width : pick<int64_t>({1, points}),
      interpolation,
      static_cast<Padding>(below(4)),
      below(2) == 0,
      normalized,
      below(is_turned ? 8 : 2) == 0,
      below(is_turned ? 8 : 2) == 0,
      array(direction == 1, dtype(), x_batch.slices() * pixels * channels, has_holes),
      x_batch,
      floats(dtype(), grid_batch.slices() * points * axes, coordinate),
      grid_batch,
      array(direction == 0, dtype(), y_batch.slices() * points * channels, has_holes),
      y_batch,
      direction == 2 ? array(true, dtype(), whole().entries() * points * axes) : Elements{}};
  case_.cuda_uses_atomics = direction == 1;
  if (direction == 0) return finish_forward(params);
  case_.slack = is_large_ ? 2e-3f : 3e-4f;
  if (direction == 1)
    finish("grid_sample_grad_x", params, reference::grid_sample_grad_x, Kernel::kGradX,
           summing<GridSample, &GridSample::x, cuda::grid_sample_grad_x>);
  if (direction == 2)
    finish("grid_sample_grad_grid", params, reference::grid_sample_grad_grid, Kernel::kGradGrid,
           cuda::grid_sample_grad_grid);
}

// Each coordinate follows one axis of the grid, as in a resize or a lookup.
void Builder::lattice() {
  const int32_t width = size(120) + below(20), height = size(160);
  const int64_t columns = size(120), lines = size(160), channels = pick({1, 1, 2, 3});
  const int64_t points = lines * columns, pixels = width * height;
  const BatchMap x_batch = shared(), grid_batch = shared();
  const bool is_down = below(8) == 0, has_strays = below(4) == 0, has_holes = below(4) == 0;
  const float pace = pick({1.0f, 1.0f, 0.3f, 1.1f, 2.5f, -1.0f}), shift = between(-9, 9);
  const float stray = pick<float>({NAN, INFINITY, -1e30f, 3.3f});
  const int64_t stray_step = pick({-1, -1, 0, 5});
  const auto coordinate = [&](int64_t i) {
    const int64_t point = i / 2 % points, slice = i / 2 / points;
    const int64_t step = (i % 2 == 0) == is_down ? point / columns : point % columns;
    if (step == stray_step || (has_strays && below(2 * points) == 0)) return stray;
    return pace * (step + 3 * slice) + shift;
  };
  GridSample params = {2,
                       {width, height, 1},
                       pixels,
                       channels,
                       points,
                       columns,
                       Interpolation::kLinear,
                       static_cast<Padding>(below(4)),
                       below(2) == 0,
                       false,
                       below(8) == 0,
                       below(8) == 0,
                       array(false, dtype(), x_batch.slices() * pixels * channels, has_holes),
                       x_batch,
                       floats(dtype(), grid_batch.slices() * points * 2, coordinate),
                       grid_batch,
                       array(true, dtype(), whole().entries() * points * channels),
                       whole(),
                       Elements{}};
  finish_forward(params);
}

// A few float32 planes under straight lines at any angle.
void Builder::turned() {
  const int32_t width = size(120) + below(20), height = size(160) + below(20);
  const int64_t columns = pick<int64_t>({32, 48, 144, 32 + below(140)}), lines = 32 + below(12);
  const int64_t points = lines * columns, pixels = width * height, channels = 1 + below(4);
  const BatchMap x_batch = shared(), grid_batch = shared();
  const bool has_strays = below(4) == 0, has_holes = below(4) == 0;
  const float angle = between(0, 6.3f), pace = pick({0.5f, 1.0f});
  const auto coordinate = [&](int64_t i) {
    if (has_strays && below(points) == 0) return pick<float>({NAN, INFINITY, -1e30f});
    const int64_t point = i / 2 % points;
    const float right = point % columns - columns / 2, down = point / columns - lines / 2;
    const float cosine = pace * std::cos(angle), sine = pace * std::sin(angle);
    return i % 2 == 0 ? right * cosine - down * sine + width / 2
                      : right * sine + down * cosine + height / 2;
  };
  GridSample params = {
      2,
      {width, height, 1},
      pixels,
      channels,
      points,
      columns,
      static_cast<Interpolation>(below(2)),
      static_cast<Padding>(below(4)),
      below(2) == 0,
      false,
      false,
      false,
      array(false, DType::kFloat32, x_batch.slices() * pixels * channels, has_holes),
      x_batch,
      floats(DType::kFloat32, grid_batch.slices() * points * 2, coordinate),
      grid_batch,
      array(true, DType::kFloat32, whole().entries() * points * channels),
      whole(),
      Elements{}};
  finish_forward(params);
}

}  // namespace jax_cann
