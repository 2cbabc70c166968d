// y = the weighted sum of each point's taps.
#include "ops/grid_sample/kernels/forward/cells.h"
#include "ops/grid_sample/kernels/forward/nearest_planes.h"
#include "ops/grid_sample/kernels/forward/nearest_rows.h"
#include "ops/grid_sample/kernels/forward/pipeline.h"
#include "ops/grid_sample/kernels/forward/planes.h"
#include "ops/grid_sample/kernels/forward/quads.h"
#include "ops/grid_sample/kernels/forward/rows.h"
#include "ops/grid_sample/schedule/cells.h"
#include "ops/grid_sample/schedule/lattice.h"
#include "ops/grid_sample/schedule/passes.h"
#include "ops/grid_sample/schedule/runs.h"
#include "ops/grid_sample/schedule/transposed.h"

namespace jax_cann::JAX_CANN_ISA::grid_sample {
namespace {

template <class S>
void sample_tiles(const Job<S>& job, Range run) {
  constexpr bool kIsNearest = S::kWidth == 1;
  using Tile = std::conditional_t<kIsNearest, NearestTile<S>, ValueTile<S>>;
  if (job.x.is_planar()) return for_each_pass<S, Tile>(job, run);
  for_each_piece(run, S::kTilePoints, [&](Range points) {
    const bool may_spill = points.end + kLanes <= run.end;
    if constexpr (kIsNearest) {
      tile_from_nearest_rows(job, points, may_spill);
    } else {
      if constexpr (kHasQuads<S>) {
        if (job.takes(Path::kQuads)) return tile_from_quads(job, points, may_spill);
      }
      tile_from_rows(job, points, may_spill);
    }
  });
}

// Samples the first tiles of `run`, and returns the rest: from the first that may have windows, or
// from where a value must be made again.
template <class S>
Range sample_pipelined(const Job<S>& job, Range run) {
  using namespace tuning::pipeline;
  const bool has_planes = job.x.is_planar();
  if (!has_planes && job.locator.has_far_rows()) return run;
  if (job.y.streams && (S::kWidth == 1 || !streams_whole_lines(job.y, run))) return run;
  const auto suits = [&](Range tile) {
    // Rows spill into the next points.
    if (!has_planes && tile.end + kLanes > run.end) return false;
    const auto* coordinates =
        static_cast<const float*>(grid_from<S>(job.params, job.entry, tile.begin).data);
    return !job.takes(Path::kWindows) ||
           !Windows<S>::may_be_flow(job.locator.axes(), coordinates, tile.size());
  };
  for (;;) {
    Range stretch = {run.begin, run.begin};
    while (stretch.end < run.end && stretch.size() < kStretchTiles * S::kTilePoints &&
           suits(run.from(stretch.end, S::kTilePoints)))
      stretch.end = least(stretch.end + S::kTilePoints, run.end);
    if (stretch.size() <= kGroups * kLanes || !pipe(job, stretch)) return run;
    run.begin = stretch.end;
  }
}

template <class S>
void sample_run(const Job<S>& job, Range run) {
  if constexpr (kHasPipeline<S>) {
    if (job.takes(Path::kPipeline)) run = sample_pipelined(job, run);
  }
  if (run.size() > 0) sample_tiles(job, run);
}

// Only some grids of a batch may be steep.
template <class S>
void sample_entry(const Job<S>& job, Range run) {
  if constexpr (S::kAxes == 2) {
    using survey::Steepness;
    const Steepness steepness = job.takes(Path::kTransposed)
                                    ? survey::steepness_of(job.params, job.entry)
                                    : Steepness::kNone;
    if (steepness != Steepness::kNone) return Blocks<S>(job, steepness).sample(run, sample_run<S>);
  }
  sample_run(job, run);
}

}  // namespace

void grid_sample_forward(const GridSample& params, const Workers& workers) {
  if (params.plan.has(Path::kLattice))
    return LatticeBands::forward(params, workers, sample_run<Bilinear>);
  if (params.plan.has(Path::kCells))
    return for_each_cell_tile(params, workers,
                              [&](const CellTile& tile) { tile_from_cells(params, tile); });
  with_stencil<Stencil>(params, [&](auto stencil) {
    using S = decltype(stencil);
    for_each_run<S>(params, Access::kWritesY, workers, sample_entry<S>);
  });
}

}  // namespace jax_cann::JAX_CANN_ISA::grid_sample
