// The gradient in the grid of one tile. Each tap first gets its dot product with dy over the
// channels, so the slopes are applied once per point, not once per channel.
#pragma once

#include "ops/grid_sample/kernels/grad_grid/cells.h"
#include "ops/grid_sample/kernels/grad_grid/planes.h"
#include "ops/grid_sample/kernels/grad_grid/quads.h"
#include "ops/grid_sample/kernels/grad_grid/rows.h"

namespace jax_cann::JAX_CANN_ISA::grid_sample {

// Calls `body(out)` to fill a tile of the gradient as float32, in place if it can.
template <class S, class Body>
JAX_CANN_INLINE void write_gradient(const GridSample& params, int64_t entry, Range points,
                                    bool is_whole_vectors, Body body) {
  const int64_t first = entry * params.points + points.begin;
  const Image line = {params.grid_gradient + first * S::kAxes, 0, 1};
  const Region part = {{0, 1}, {0, points.size() * S::kAxes}};
  alignas(Floats) float stage[S::kTilePoints * S::kAxes];
  const View out = planes_of(line, part, is_whole_vectors && !params.swaps_axes, stage,
                             S::kTilePoints * S::kAxes);
  body(out.data);
  if (params.swaps_axes) {
    for (int64_t i = 0; i < part.points.end; i += kLanes)
      store(stage + i, swap_axes(load(stage + i)));
  }
  if (out.is_staged) write_planes(line, part, stage, out.stride);
}

template <int kAxes>
JAX_CANN_INLINE void put(Floats (&gradient)[kAxes], int64_t first, float* out) {
  zip(gradient);
  prefetch_run(out, (first + kStreamAhead) * kAxes, kLanes * kAxes);
  JAX_CANN_UNROLL
  for (int i = 0; i < kAxes; ++i) store(out + first * kAxes + i * kLanes, gradient[i]);
}

template <class S>
__attribute__((noinline)) void put_planned(const TileGrid<S>& grid, GroupSet chosen,
                                           const Slopes<S>* groups, const Dots<S>* dots,
                                           float* out) {
  for (const int64_t g : chosen) {
    Floats gradient[S::kAxes];
    if (groups[g].is_interior()) {
      apply_slopes<true>(groups[g], dots[g], gradient);
    } else {
      apply_slopes<false>(groups[g], dots[g], gradient);
    }
    put(gradient, grid.first_of(g), out);
  }
}

// Returns false if some box's gradient must be made again.
template <class S>
__attribute__((noinline)) bool put_windows_and_boxes(const Locator<S>& locator,
                                                     const SlopedTaps<S>& plan, const Dots<S>* dots,
                                                     float* out) {
  Floats gradient[S::kAxes], total = {};
  if constexpr (kHasWindows<S>) {
    const Axes<S> axes = locator.axes();
    for (const Window& window : plan.windows) {
      Slopes<S> group;
      weigh_window(axes, window, group);
      apply_slopes<true>(group, dots[group_at(window.first)], gradient);
      put(gradient, window.first, out);
    }
  }
  if constexpr (kHasBoxes<S>) {
    for (const SlopedBox<S>& box : plan.boxes) {
      apply_slopes(box, dots[group_at(box.first)], gradient);
      JAX_CANN_UNROLL
      for (const Floats& each : gradient) total += each;
      put(gradient, box.first, out);
    }
  }
  return !has_nan(total);
}

// A tile for schedule/passes.h.
template <class S>
class GradientTile {
 public:
  JAX_CANN_INLINE GradientTile(const Job<S>& job, Range points) : plan_(job, points) {}

  JAX_CANN_INLINE void add(const Job<S>& job, Range channels) {
    if (job.x.is_planar()) {
      dots_from_planes(job, plan_, channels, dots_);
    } else if constexpr (kHasQuads<S>) {
      dots_from_quads(job, plan_, dots_);
    }
    if (channels.end < job.params.channels) return;
    write_gradient<S>(job.params, job.entry, plan_.points, plan_.grid.is_whole_vectors(),
                      [&](float* out) {
                        if (!put_windows_and_boxes(job.locator, plan_, dots_, out))
                          plan_.plan_doubtful(job);
                        if (!plan_.planned.empty())
                          put_planned(plan_.grid, plan_.planned, plan_.groups, dots_, out);
                      });
  }

 private:
  SlopedTaps<S> plan_;
  Dots<S> dots_[S::kTileGroups];
};

template <class S>
void gradient_from_rows(const Job<S>& job, Range points) {
  const TileGrid<S> grid(job.params, job.entry, points, Tail::kRepeats);
  Slopes<S> groups[S::kTileGroups];
  job.locator.plan(grid, grid.groups(), groups);
  Dots<S> dots[S::kTileGroups];
  std::memset(dots, 0, ceil_div(points.size(), kLanes) * sizeof dots[0]);
  dots_from_rows(job, groups, points, dots);
  write_gradient<S>(job.params, job.entry, points, grid.is_whole_vectors(),
                    [&](float* out) { put_planned(grid, grid.groups(), groups, dots, out); });
}

inline void gradient_from_cells(const GridSample& params, const CellTile& tile) {
  using S = Bilinear;
  const Region part = {{0, params.channels}, tile.points};
  const bool is_whole_vectors = tile.grid.is_whole_vectors();
  alignas(Floats) float stage[tuning::cells::kMostChannels * S::kTilePoints];
  const View dy =
      read_tile(y_of(params, tile.entry), part, is_whole_vectors, stage, S::kTilePoints);
  write_gradient<S>(params, tile.entry, tile.points, is_whole_vectors, [&](float* out) {
    dot_cells(tile, params.channels, dy,
              [out](auto& gradient, int64_t first)
                  JAX_CANN_INLINE_LAMBDA { put(gradient, first, out); });
  });
}

}  // namespace jax_cann::JAX_CANN_ISA::grid_sample
