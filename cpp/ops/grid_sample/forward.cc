// y = the weighted sum of each point's taps.
#include "ops/grid_sample/blocks.h"
#include "ops/grid_sample/channel_blocks.h"
#include "ops/grid_sample/lattice_bands.h"
#include "ops/grid_sample/sample_cells.h"
#include "ops/grid_sample/sample_narrow_rows.h"
#include "ops/grid_sample/sample_picked_rows.h"
#include "ops/grid_sample/sample_picks.h"
#include "ops/grid_sample/sample_pipelined.h"
#include "ops/grid_sample/sample_planes.h"
#include "ops/grid_sample/sample_rows.h"
#include "ops/grid_sample/sample_turned.h"

namespace jax_cann::JAX_CANN_ISA {
namespace {

template <class S>
void sample_tiles(const Job<S>& job, Range run) {
  constexpr bool kIsNearest = S::kWidth == 1;
  using Tile = std::conditional_t<kIsNearest, NearestTile<S>, ValueTile<S>>;
  if (job.x.is_planar()) return for_each_pass<S, Tile>(job, run);
  for_each_piece(run, S::kTilePoints, [&](Range points) {
    const bool may_spill = points.end + kLanes <= run.end;
    if constexpr (kIsNearest) {
      tile_from_picked_rows(job, points, may_spill);
    } else {
      has_narrow_rows(job.x) ? tile_from_narrow_rows(job, points, may_spill)
                             : tile_from_wide_rows(job, points, may_spill);
    }
  });
}

template <class S>
void sample_run(const Job<S>& job, Range run) {
  if constexpr (kHasPipeline<S>) run = sample_pipelined(job, run);
  if (run.size() > 0) sample_tiles(job, run);
}

template <class S>
void sample_in_best_order(const Job<S>& job, Range run) {
  if constexpr (S::kAxes == 2 && kHasPipeline<S>) {
    if (is_turned(job)) return sample_turned(job, run, sample_tiles<S>);
  }
  if constexpr (S::kAxes == 2) {
    const Steepness steepness = steepness_of<S>(job.params, job.planner.axes(), job.entry);
    if (steepness != Steepness::kNone) return Blocks<S>(job, steepness).sample(run, sample_run<S>);
  }
  in_strips(job, run, sample_run<S>);
}

constexpr Reader reader_of_values(bool streams) { return {true, streams, 8, true}; }

// Rows of 5 to 8 channels fill 8 lanes, and a load of 16 would often fetch a second cache line.
template <class S>
bool gets_short_rows(const GridSample& params) {
  return params.channels >= 5 && params.channels <= 8 && params.points >= S::kTilePoints &&
         is_worth_repacking(params, Planner<S>(params), reader_of_values(false));
}

template <class S>
void forward(const GridSample& params, const Workers& workers) {
  if (kLanes > 8 && gets_short_rows<S>(params))
    return run_grid_sample_forward(params, workers, Lanes::kUpToEight);
  const int64_t bytes =
      params.y_batch.slices() * params.points * params.channels * size_of(params.y.dtype);
  map_fresh_pages(params.y.data, bytes, workers);
  const Streaming streaming = streaming_of("grid_sample", bytes, params);
  const bool streams = streaming.is_on();
  if constexpr (std::is_same_v<S, Bilinear>) {
    if (LatticeBands::suit(params))
      return LatticeBands::forward(params, streams, workers, sample_run<S>);
    if (Cells::suit(params)) return forward_from_cells(params, streams, workers);
  }
  const auto fill = [&](const GridSample& call) {
    for_each_run<S>(call, reader_of_values(streams), workers, sample_in_best_order<S>);
  };
  const int64_t blocks = channel_blocks<S>(params);
  blocks == 1 ? fill(params) : fill(in_channel_blocks(params, blocks));
}

}  // namespace

void grid_sample_forward(const GridSample& params, const Workers& workers) {
  with_stencil(params, [&](auto stencil) { forward<decltype(stencil)>(params, workers); });
}

}  // namespace jax_cann::JAX_CANN_ISA
