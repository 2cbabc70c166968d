// A call while its paths are being chosen. Each path has:
//   supports  whether it is correct for the call, given the paths before it
//   pays      whether it is faster; tests can skip this
//   apply     if it changes the shapes that later paths see, or has a size to settle
#pragma once

#include "ops/grid_sample/dispatch/choose.h"
#include "ops/grid_sample/tuning.h"

namespace jax_cann::grid_sample {

struct Choice : GridSample {
  Kernel kernel;
  int lanes;

  bool has(Path path) const { return plan.has(path); }
  bool is_forward() const { return kernel == Kernel::kForward; }
  bool reads_x() const { return kernel != Kernel::kGradX; }

  // The paths that copy x, and a few that would not repay their build time, are for floats.
  bool has_floats() const { return !is_integer(x.dtype) && !is_integer(y.dtype); }

  int width() const { return 1 << static_cast<int>(interpolation); }
  int taps() const { return width() * width() * (axes == 3 ? width() : 1); }
  bool is_bilinear() const { return axes == 2 && width() == 2; }
  int64_t tile_points() const { return tuning::tile_points(taps(), lanes); }
  int64_t longest_axis() const { return most(most(sizes[0], sizes[1]), sizes[2]); }
  // For each pixel of x.
  double reads() const { return static_cast<double>(points) * x_batch.sharers() * taps() / pixels; }

  // As the inner loops will see them.
  bool x_is_planar() const { return channels == 1 || !(x_channel_last || has(Path::kPacked)); }
  bool y_is_planar() const { return channels == 1 || !y_channel_last; }

  // Lattices use tiles too, for a band that turns out to be none.
  bool has_tiles() const { return !has(Path::kCells) && !has(Path::kInPlace); }
  // Whether tiles are handed out an entry at a time, by schedule/runs.h or schedule/bands.h.
  bool has_runs() const { return has_tiles() && !has(Path::kLattice) && !has(Path::kStacks); }
};

struct AlwaysPays {
  static bool pays(const Choice&) { return true; }
};

}  // namespace jax_cann::grid_sample
