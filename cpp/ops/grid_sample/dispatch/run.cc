#include "ops/grid_sample/dispatch/run.h"

#include <cstring>
#include <utility>

#include "base/memory.h"
#include "base/streaming.h"

namespace jax_cann::grid_sample {
namespace {

// Paths that a tile may pass over note themselves, when it takes them.
constexpr PathSet kDecidedByTiles = bit_of(Path::kLattice) | bit_of(Path::kTransposed) |
                                    bit_of(Path::kPatches) | bit_of(Path::kWindows) |
                                    bit_of(Path::kBoxes) | bit_of(Path::kPipeline) |
                                    bit_of(Path::kUnrolled);

// Of a result that may be written past the caches.
int64_t streamable_bytes(Kernel kernel, const GridSample& params) {
  if (kernel == Kernel::kForward)
    return params.y_batch.slices() * params.points * params.channels * size_of(params.y.dtype);
  const bool has_sums = !params.plan.has(Path::kCells) && !params.plan.has(Path::kInPlace);
  return kernel == Kernel::kGradX && has_sums ? params.x_bytes() : 0;
}

}  // namespace

void run(Kernel kernel, GridSample given, const Workers& workers, Trace* trace) {
  // Only the gradient in the grid has a result then.
  if (given.channels == 0) {
    const int64_t count = given.x_batch.entries() * given.points * given.axes;
    std::memset(given.grid_gradient.data, 0, count * size_of(given.grid_gradient.dtype));
    return;
  }
  GridSample params = choose(kernel, std::move(given));
  Plan& plan = params.plan;
  std::atomic<PathSet> taken = plan.paths & ~kDecidedByTiles;
  if (trace) plan.taken = &taken;

  const int64_t bytes = streamable_bytes(kernel, params);
  if (kernel == Kernel::kForward) map_fresh_pages(params.y.data, bytes, workers);
  const Streaming streaming(
      "grid_sample", bytes,
      {static_cast<int64_t>(kernel), params.axes, params.channels, params.pixels, params.points,
       static_cast<int64_t>(params.interpolation), params.x_channel_last, params.y_channel_last});
  plan.streams = streaming.is_on();

  const Lanes lanes = plan.has(Path::kEightLanes) ? Lanes::kUpToEight : Lanes::kMost;
  const auto run_kernel = kernel == Kernel::kForward ? run_grid_sample_forward
                          : kernel == Kernel::kGradX ? run_grid_sample_grad_x
                                                     : run_grid_sample_grad_grid;
  run_kernel(params, workers, lanes);
  if (trace) *trace = {lanes, describe(taken) + (plan.streams ? " stores=streamed" : "")};
}

}  // namespace jax_cann::grid_sample
