// Each function checks one call, for any platform. It gives nothing if the result is empty.
#pragma once

#include <optional>

#include "neighbours/arguments.h"
#include "ops/ball_query/params.h"

namespace jax_cann {

inline std::optional<BallQuery> read_ball_query(const Arguments& call) {
  call.require_counts(5, 1);
  const Buffer radius = call.operand(4, "radius", 0), indices = call.result(0, "indices", 2);
  const BallQuery params = {read_search(call, indices), radius.float32s(),
                            radius.within(indices.batch)};
  if (indices.empty()) return std::nullopt;
  return params;
}

}  // namespace jax_cann
