// Each function checks one call, for any platform. It gives nothing if the result is empty.
#pragma once

#include <optional>

#include "ffi/arguments.h"
#include "ops/nms/params.h"

namespace jax_cann {

inline std::optional<Nms> read_nms(const Arguments& call) {
  call.require_counts(4, 1);
  const Buffer boxes = call.operand(0, "boxes", 2), scores = call.operand(1, "scores", 1);
  const Buffer classes = call.operand(2, "classes", 1),
               threshold = call.operand(3, "iou_threshold", 0);
  const Buffer indices = call.result(0, "indices", 1);
  boxes.require_core({scores.core[0], 4});
  classes.require_core(scores.core);
  require(scores.core[0] <= INT32_MAX, "there must be fewer than 2^31 boxes");
  const ShapeView batch = indices.batch;
  const Nms params = {scores.core[0],          indices.core[0],       boxes.float32s(),
                      boxes.within(batch),     scores.float32s(),     scores.within(batch),
                      classes.int32s(),        classes.within(batch), threshold.float32s(),
                      threshold.within(batch), indices.int32s()};
  if (indices.empty()) return std::nullopt;
  return params;
}

}  // namespace jax_cann
