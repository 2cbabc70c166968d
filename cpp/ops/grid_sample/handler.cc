#include "ffi/call.h"
#include "ops/grid_sample/lanes.h"

namespace jax_cann {
namespace {

// How many axes x, the grid and y each have after their batch axes.
int64_t core_rank(const Call& call) {
  const int64_t axes = call.attribute<int64_t>("axes");
  require(axes == 2 || axes == 3, "attribute axes must be 2 or 3");
  return axes + 1;
}

GridSample describe(const Call& call, const Buffer& x, const Buffer& grid, const Buffer& y,
                    ShapeView batch, bool normalized) {
  const int axes = static_cast<int>(x.core.size()) - 1;
  const bool x_channel_last = call.attribute<bool>("channel_last");
  const bool y_channel_last = call.attribute<bool>("output_channel_last");
  const auto interpolation = static_cast<Interpolation>(
      call.choice("interpolation_mode", {"nearest", "bilinear", "bicubic"}));

  const int64_t channels = x_channel_last ? x.core.back() : x.core.front();
  const ShapeView points(grid.core.begin(), grid.core.end() - 1);
  if (grid.core.back() != axes) grid.reject("must end in one coordinate for each axis");
  Shape y_core = points.copy();
  y_core.insert(y_channel_last ? y_core.end() : y_core.begin(), channels);
  y.require_core(y_core);

  int32_t sizes[3] = {1, 1, 1};
  int64_t pixels = 1;
  for (int axis = 0; axis < axes; ++axis) {
    const int64_t size = x.core[axes - axis - x_channel_last];
    if (size < 1 || size > INT32_MAX / pixels) x.reject("must have 1 to 2^31 - 1 pixels a plane");
    sizes[axis] = static_cast<int32_t>(size);
    pixels *= size;
  }
  GridSample params = {
      axes,
      {sizes[0], sizes[1], sizes[2]},
      pixels,
      channels,
      product(points),
      points.back(),
      interpolation,
      static_cast<Padding>(call.choice("padding_mode", {"zeros", "border", "reflection", "wrap"})),
      call.attribute<bool>("align_corners"),
      normalized,
      x_channel_last,
      y_channel_last,
      x.floats(),
      x.within(batch),
      grid.floats(),
      grid.within(batch),
      y.floats(),
      y.within(batch),
      {}};
  params.lay_flat();
  return params;
}

template <bool kNormalized>
void forward(const Call& call) {
  call.require_counts(2, 1);
  const int64_t rank = core_rank(call);
  const Buffer x = call.operand(0, "x", rank), grid = call.operand(1, "grid", rank);
  const Buffer y = call.result(0, "y", rank);
  const GridSample params = describe(call, x, grid, y, y.batch, kNormalized);
  if (!y.empty()) run_grid_sample_forward(params, call.workers(), forward_lanes(params));
}

template <bool kNormalized>
void grad_x(const Call& call) {
  call.require_counts(2, 1);
  const int64_t rank = core_rank(call);
  const Buffer dy = call.operand(0, "dy", rank), grid = call.operand(1, "grid", rank);
  const Buffer dx = call.result(0, "dx", rank);
  const GridSample params =
      describe(call, dx, grid, dy, whole_batch({&dy, &grid, &dx}), kNormalized);
  if (!dx.empty()) run_grid_sample_grad_x(params, call.workers(), grad_x_lanes(params));
}

template <bool kNormalized>
void grad_grid(const Call& call) {
  call.require_counts(3, 1);
  const int64_t rank = core_rank(call);
  const Buffer dy = call.operand(0, "dy", rank), x = call.operand(1, "x", rank);
  const Buffer grid = call.operand(2, "grid", rank), dgrid = call.result(0, "dgrid", rank);
  dgrid.require_core(grid.core);
  GridSample params = describe(call, x, grid, dy, dgrid.batch, kNormalized);
  require(params.interpolation != Interpolation::kNearest, "nearest has no gradient in the grid");
  params.grid_gradient = dgrid.floats();
  if (!dgrid.empty()) run_grid_sample_grad_grid(params, call.workers(), grad_grid_lanes(params));
}

}  // namespace

std::vector<Handler> grid_sample_handlers() {
  return {handler<forward<true>>("jax_cann_grid_sample_v1"),
          handler<grad_x<true>>("jax_cann_grid_sample_grad_x_v1"),
          handler<grad_grid<true>>("jax_cann_grid_sample_grad_grid_v1"),
          handler<forward<false>>("jax_cann_pixel_sample_v1"),
          handler<grad_x<false>>("jax_cann_pixel_sample_grad_x_v1"),
          handler<grad_grid<false>>("jax_cann_pixel_sample_grad_grid_v1")};
}

}  // namespace jax_cann
