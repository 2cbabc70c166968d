// Each function checks one call, for any platform. It gives nothing if the result is empty.
#pragma once

#include <optional>

#include "ffi/arguments.h"
#include "ops/attention/params.h"

namespace jax_cann {

inline std::vector<Attention::Level> read_levels(const Arguments& call, int64_t count,
                                                 int64_t pixels) {
  const auto sizes = call.attribute<xla::ffi::Span<const int64_t>>("spatial_shapes");
  require(static_cast<int64_t>(sizes.size()) == 2 * count,
          "spatial_shapes must have two sizes for each level");
  std::vector<Attention::Level> levels;
  int64_t total = 0;
  for (int64_t level = 0; level < count; ++level) {
    const int64_t height = sizes[2 * level], width = sizes[2 * level + 1];
    require(least(height, width) >= 0 && most(height, width) <= INT32_MAX &&
                height * width <= pixels - total,
            "spatial_shapes must add up to the pixels of value");
    levels.push_back(
        {static_cast<int32_t>(height), static_cast<int32_t>(width), static_cast<int32_t>(total)});
    total += height * width;
  }
  require(total == pixels, "spatial_shapes must add up to the pixels of value");
  return levels;
}

// Operands 1 and 2 are the same in all three calls. `result` has the whole batch, unless it is
// summed.
inline Attention describe_attention(const Arguments& call, const Buffer& value, const Buffer& y,
                                    const Buffer* result) {
  const Buffer locations = call.operand(1, "sampling_locations", 5);
  const Buffer weights = call.operand(2, "attention_weights", 4);
  const int64_t pixels = value.core[0], heads = value.core[1], queries = y.core[0];
  const int64_t levels = weights.core[2], points = weights.core[3];
  y.require_core({queries, heads, value.core[2]});
  weights.require_core({queries, heads, levels, points});
  locations.require_core({queries, heads, levels, points, 2});
  require(pixels <= INT32_MAX / most(heads, 1),
          "value must have fewer than 2^31 pixels times heads");
  const Shape batch =
      result ? result->batch.copy() : whole_batch({&y, &locations, &weights, &value});
  return {read_levels(call, levels, pixels),
          pixels,
          heads,
          value.core[2],
          queries,
          points,
          value.floats(),
          value.within(batch),
          locations.float32s(),
          locations.within(batch),
          weights.float32s(),
          weights.within(batch),
          y.floats(),
          y.within(batch)};
}

inline std::optional<Attention> read_attention(const Arguments& call) {
  call.require_counts(3, 1);
  const Buffer value = call.operand(0, "value", 3), y = call.result(0, "y", 3);
  require(value.type == y.type, "value and y must have one dtype");
  const Attention params = describe_attention(call, value, y, &y);
  if (y.empty()) return std::nullopt;
  return params;
}

inline std::optional<Attention> read_attention_grad_value(const Arguments& call) {
  call.require_counts(3, 1);
  const Buffer dy = call.operand(0, "dy", 3), dvalue = call.result(0, "dvalue", 3);
  require(dvalue.type == xla::ffi::DataType::F32, "dvalue must be float32");
  const Attention params = describe_attention(call, dvalue, dy, nullptr);
  if (dvalue.empty()) return std::nullopt;
  return params;
}

inline std::optional<Attention> read_attention_grad_points(const Arguments& call) {
  call.require_counts(4, 2);
  const Buffer dy = call.operand(0, "dy", 3), value = call.operand(3, "value", 3);
  const Buffer dlocations = call.result(0, "dlocations", 5),
               dweights = call.result(1, "dweights", 4);
  require(value.type == dy.type, "value and dy must have one dtype");
  Attention params = describe_attention(call, value, dy, &dweights);
  dlocations.require_core(call.operand(1, "sampling_locations", 5).core);
  dweights.require_core(call.operand(2, "attention_weights", 4).core);
  require(dlocations.batch == dweights.batch, "dlocations and dweights must have one batch");
  params.location_gradient = dlocations.float32s();
  params.weight_gradient = dweights.float32s();
  if (dweights.empty()) return std::nullopt;
  return params;
}

}  // namespace jax_cann
