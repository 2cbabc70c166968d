// Each function checks one call, for any platform. It gives nothing if the result is empty.
#pragma once

#include <optional>

#include "ffi/arguments.h"
#include "ops/grid_sample/params.h"

namespace jax_cann {

// How many axes x, the grid and y each have after their batch axes.
inline int64_t sampling_rank(const Arguments& call) {
  const int64_t axes = call.attribute<int64_t>("axes");
  require(axes == 2 || axes == 3, "attribute axes must be 2 or 3");
  return axes + 1;
}

inline GridSample describe_sampling(const Arguments& call, const Buffer& x, const Buffer& grid,
                                    const Buffer& y, ShapeView batch, bool normalized,
                                    Types types = Types::kFloats) {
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
  const bool only_moves = interpolation == Interpolation::kNearest && x.type == y.type;
  const auto elements = [&](const Buffer& image) {
    return types == Types::kFloats ? image.floats() : only_moves ? image.labels() : image.pixels();
  };
  return {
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
      elements(x),
      x.within(batch),
      grid.floats(),
      grid.within(batch),
      elements(y),
      y.within(batch),
      {}};
}

template <bool kNormalized, Types kTypes = Types::kFloats>
std::optional<GridSample> read_grid_sample(const Arguments& call) {
  call.require_counts(2, 1);
  const int64_t rank = sampling_rank(call);
  const Buffer x = call.operand(0, "x", rank), grid = call.operand(1, "grid", rank);
  const Buffer y = call.result(0, "y", rank);
  const GridSample params = describe_sampling(call, x, grid, y, y.batch, kNormalized, kTypes);
  if (y.empty()) return std::nullopt;
  return params;
}

template <bool kNormalized>
std::optional<GridSample> read_grid_sample_grad_x(const Arguments& call) {
  call.require_counts(2, 1);
  const int64_t rank = sampling_rank(call);
  const Buffer dy = call.operand(0, "dy", rank), grid = call.operand(1, "grid", rank);
  const Buffer dx = call.result(0, "dx", rank);
  const GridSample params =
      describe_sampling(call, dx, grid, dy, whole_batch({&dy, &grid, &dx}), kNormalized);
  if (dx.empty()) return std::nullopt;
  return params;
}

template <bool kNormalized>
std::optional<GridSample> read_grid_sample_grad_grid(const Arguments& call) {
  call.require_counts(3, 1);
  const int64_t rank = sampling_rank(call);
  const Buffer dy = call.operand(0, "dy", rank), x = call.operand(1, "x", rank);
  const Buffer grid = call.operand(2, "grid", rank), dgrid = call.result(0, "dgrid", rank);
  dgrid.require_core(grid.core);
  GridSample params = describe_sampling(call, x, grid, dy, dgrid.batch, kNormalized);
  require(params.interpolation != Interpolation::kNearest, "nearest has no gradient in the grid");
  params.grid_gradient = dgrid.floats();
  if (dgrid.empty()) return std::nullopt;
  return params;
}

}  // namespace jax_cann
