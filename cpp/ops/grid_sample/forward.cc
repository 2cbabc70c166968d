// y = the weighted sum of each point's taps.
#include "ops/grid_sample/sample_planes.h"
#include "ops/grid_sample/sample_rows.h"

namespace jax_cann::JAX_CANN_ISA {
namespace {

template <class S>
void forward(const GridSample& params, const Workers& workers) {
  const Planner<S> planner(params);
  const bool streams = is_worth_streaming(params.y_batch.slices() * params.points *
                                          params.channels * size_of(params.y.dtype));
  for_each_tile(params, planner, workers, [&](const Source& x, int64_t entry, Range points) {
    const Image y = y_of(params, entry, streams);
    const Region tile = {{0, params.channels}, points};
    x.is_planar() ? tile_from_planes(planner, entry, x, y, tile)
                  : tile_from_rows(planner, entry, x, y, tile);
  });
}

}  // namespace

void grid_sample_forward(const GridSample& params, const Workers& workers) {
  with_stencil(params, [&](auto stencil) { forward<decltype(stencil)>(params, workers); });
}

}  // namespace jax_cann::JAX_CANN_ISA
