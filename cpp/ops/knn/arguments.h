// Each function checks one call, for any platform. It gives nothing if the result is empty.
#pragma once

#include <optional>

#include "neighbours/arguments.h"
#include "ops/knn/params.h"

namespace jax_cann {

inline std::optional<Knn> read_knn(const Arguments& call) {
  call.require_counts(4, 2);
  const Buffer distances = call.result(0, "distances", 2), indices = call.result(1, "indices", 2);
  distances.require_core(indices.core);
  require(distances.batch == indices.batch, "distances and indices must have one batch");
  const Knn params = {read_search(call, indices), distances.float32s()};
  if (indices.empty()) return std::nullopt;
  return params;
}

}  // namespace jax_cann
