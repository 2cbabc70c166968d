// grid_sample on a CPU, in four layers. Each includes only those below it.
//
//   dispatch/  chooses the call's paths, from its shapes and a sample of its grid
//   schedule/  cuts the work into tiles, orders them, copies what they read, and wakes threads
//   kernels/   the inner loops over one tile, for the values and for each gradient
//   geometry/  turns coordinates into taps and weights
//
// A tile's taps are located once, and then serve every channel. docs/architecture.md lists the
// paths and defines the terms.
#pragma once

#include "base/trace.h"
#include "ops/grid_sample/dispatch/choose.h"

namespace jax_cann::grid_sample {

// The result is not empty. `trace` may be null.
void run(Kernel kernel, GridSample params, const Workers& workers, Trace* trace);

}  // namespace jax_cann::grid_sample
