// Each function checks one call, for any platform. It gives nothing if the result is empty.
#pragma once

#include <optional>

#include "ffi/arguments.h"
#include "ops/roi_align/params.h"

namespace jax_cann {

inline std::optional<RoiAlign> describe_boxes(const Arguments& call, const Buffer& x,
                                              const Buffer& y, bool forward) {
  call.require_counts(2, 1);
  const Buffer boxes = call.operand(1, "boxes", 2);
  const bool channel_last = call.attribute<bool>("channel_last");
  const int64_t ratio = call.attribute<int64_t>("sampling_ratio");
  require(ratio >= 0 && ratio <= kMostSamplingRatio, "sampling_ratio must be from 0 to 1024");
  require(x.type == (forward ? y.type : xla::ffi::DataType::F32),
          "x must have the dtype of y, and its gradient must be float32");
  const int channel_axis = channel_last ? 3 : 1, first_side = channel_last ? 1 : 2;
  const auto side_of = [&](const Buffer& array, int axis) {
    if (array.core[first_side + axis] > kLongestBinnedSide) array.reject("has a side above 2^24");
    return static_cast<int32_t>(array.core[first_side + axis]);
  };
  boxes.require_core({y.core[0], 5});
  require(x.core[channel_axis] == y.core[channel_axis], "x and y must have the same channels");
  const Shape batch = forward ? y.batch.copy() : whole_batch({&y, &boxes, &x});
  const RoiAlign params = {{x.core[0], side_of(x, 0), side_of(x, 1), side_of(y, 0), side_of(y, 1),
                            call.attribute<float>("spatial_scale"), static_cast<int32_t>(ratio),
                            call.attribute<bool>("aligned")},
                           x.core[channel_axis],
                           y.core[0],
                           channel_last,
                           x.floats(),
                           x.within(batch),
                           boxes.float32s(),
                           boxes.within(batch),
                           y.floats(),
                           y.within(batch)};
  if ((forward ? y : x).empty()) return std::nullopt;
  return params;
}

inline std::optional<RoiAlign> read_roi_align(const Arguments& call) {
  return describe_boxes(call, call.operand(0, "x", 4), call.result(0, "y", 4), true);
}

inline std::optional<RoiAlign> read_roi_align_grad(const Arguments& call) {
  return describe_boxes(call, call.result(0, "dx", 4), call.operand(0, "dy", 4), false);
}

}  // namespace jax_cann
