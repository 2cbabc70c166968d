// What a kernel tells JAX_CANN_VERBOSE of how it ran.
#pragma once

#include <string>

#include "simd/dispatch.h"

namespace jax_cann {

struct Trace {
  Lanes lanes = Lanes::kMost;
  std::string paths = "path=general";
};

}  // namespace jax_cann
