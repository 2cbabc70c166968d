// The one place that decides how a call runs.
#pragma once

#include <string>
#include <vector>

#include "ops/grid_sample/params.h"

namespace jax_cann::grid_sample {

enum class Kernel { kForward, kGradX, kGradGrid };

// Fills in the plan, and rewrites the shapes where a path sees them otherwise.
GridSample choose(Kernel kernel, GridSample params);

// In order, and without "general", which is what a call takes if it takes none of them.
std::vector<std::string> path_names();
// As in "path=packed also=unrolled,line_prefetch".
std::string describe(PathSet paths);

// For the whole process. A forced path is taken wherever it is correct, whether or not it pays.
// Throws std::invalid_argument for an unknown name.
void override_paths(const std::vector<std::string>& disabled,
                    const std::vector<std::string>& forced);

}  // namespace jax_cann::grid_sample
