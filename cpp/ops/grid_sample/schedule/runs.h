// Hands out tiles of points to threads, for the two kernels that read x. Tiles start at fixed
// points and are independent, so how the work is split never changes a result.
#pragma once

#include <optional>

#include "base/memory.h"
#include "ops/grid_sample/kernels/job.h"
#include "ops/grid_sample/schedule/packing.h"
#include "ops/grid_sample/schedule/stacks.h"

namespace jax_cann::JAX_CANN_ISA::grid_sample {

enum class Access { kWritesY, kReadsY };

// Gets whole tiles of one entry, or the one tile of a stack.
template <class S>
using RunBody = void (*)(const Job<S>&, Range points);

template <class S>
double cycles_per_tile(const GridSample& params) {
  using namespace tuning::cycles;
  const int64_t channels = params.channels,
                values = params.x_batch.slices() * channels * params.pixels;
  const double miss = 2 * params.points > params.pixels ? 0
                      : values > kCachedValues          ? kFarMiss
                                                        : kNearMiss;
  const double tap = kTapValue * (channels + 1) + miss * (params.x_channel_last ? 2 : channels + 1);
  return least(params.points, S::kTilePoints) * (kPoint + tap * S::kTaps);
}

template <class S>
void for_each_stack(const GridSample& params, Access access, const Workers& workers,
                    RunBody<S> body) {
  Locator<S> locator(params);
  locator.look_ahead({});
  const int64_t each = params.plan.stack_entries,
                copied = params.has_planes() ? params.points * params.channels : 0;
  const double cycles =
      each * (cycles_per_tile<S>(params) + tuning::cycles::kStackedValue * copied);
  const Range all = {0, params.x_batch.entries()};
  workers.for_ranges(ceil_div(all.end, each), cycles, [&](Range stacks) {
    const StackedPlanes planes(params, each);
    for_each_piece(all.from(stacks.begin * each, stacks.size() * each), each, [&](Range entries) {
      const Image y = access == Access::kWritesY ? planes.to_write(entries, params.plan.streams)
                                                 : planes.read(entries);
      body({params, locator, entries.begin, source_in_x(params, entries), y},
           {0, entries.size() * params.points});
      if (access == Access::kWritesY) planes.write(entries);
    });
  });
}

// Covers the entries that read these images. `copy` holds the images with their channels last, and
// has room after them; without one, they are read from x.
template <class S>
void for_each_run_on(const GridSample& params, Range images, const std::optional<Image>& copy,
                     const Workers& workers, RunBody<S> body) {
  const int64_t sharers = params.x_batch.sharers(), tiles = ceil_div(params.points, S::kTilePoints);
  const auto source_of = [&](int64_t image) {
    if (!copy) return source_in_x(params, {image, image + 1});
    const Image own = {copy->at(0, (image - images.begin) * params.pixels), 1, copy->point_stride};
    return Source{own, static_cast<uint32_t>(params.pixels)};
  };
  workers.for_ranges(images.size() * sharers * tiles, cycles_per_tile<S>(params), [&](Range range) {
    Locator<S> locator(params);
    for_each_run_of(range, tiles, [&](int64_t visit, Range run) {
      const int64_t image = images.begin + visit / sharers;
      const int64_t entry = params.x_batch.entry_of(image, visit % sharers);
      const Range points = {run.begin * S::kTilePoints,
                            least(run.end * S::kTilePoints, params.points)};
      if (params.plan.has(Path::kLinePrefetch))
        locator.look_ahead(survey::lookahead_of(params, S::kTilePoints, entry, points.begin));
      body({params, locator, entry, source_of(image), y_of(params, entry, params.plan.streams)},
           points);
    });
  });
}

// Covers the batch.
template <class S>
void for_each_run(const GridSample& params, Access access, const Workers& workers,
                  RunBody<S> body) {
  if (params.plan.has(Path::kStacks)) return for_each_stack(params, access, workers, body);
  if (params.plan.has(Path::kPacked)) {
    const double cycles = params.x_batch.sharers() * ceil_div(params.points, S::kTilePoints) *
                          cycles_per_tile<S>(params);
    return for_each_packing(params, cycles, workers,
                            [&](Range images, const Image& copy, const Workers& team) {
                              for_each_run_on(params, images, copy, team, body);
                            });
  }
  const Range all = {0, params.x_batch.slices()};
  if (!params.plan.has(Path::kSmallCopy))
    return for_each_run_on(params, all, std::nullopt, workers, body);
  const Scratch copy(params.x_bytes() + sizeof(Floats));
  std::memcpy(copy.as<char>(), params.x.data, params.x_bytes());
  for_each_run_on(params, all, Image{{copy.as<char>(), params.x.dtype}, 1, params.channels},
                  workers, body);
}

}  // namespace jax_cann::JAX_CANN_ISA::grid_sample
