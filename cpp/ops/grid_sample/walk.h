// Hands out tiles of points to threads, for the two kernels that read x. Tiles start at fixed
// points and are independent, so how the work is split never changes a result.
#pragma once

#include "base/memory.h"
#include "ops/grid_sample/crops.h"
#include "ops/grid_sample/lookahead.h"
#include "ops/grid_sample/repacking.h"
#include "ops/grid_sample/stacks.h"
#include "ops/grid_sample/view.h"

namespace jax_cann::JAX_CANN_ISA {

// One image of x, as given or repacked with its channels last.
struct Source : Image {
  // Below this pixel, a vector that starts at any channel ends inside the array.
  uint32_t safe_pixels;
};

// What a kernel works on: one entry of the batch.
template <class S>
struct Job {
  const GridSample& params;
  const Planner<S>& planner;
  int64_t entry;
  Source x;
  Image y;
};

inline Image y_of(const GridSample& params, int64_t entry, bool streams = false) {
  return image_of(params.y, params.y_batch.slice_of(entry), params.channels, params.points,
                  params.y_channel_last, streams);
}

// Calls `body(job, points)` on the tile of each stack of `each` entries.
template <class S, class Body>
void for_each_stack(const GridSample& params, Planner<S> planner, int64_t each,
                    double cycles_per_entry, Reader reader, const Workers& workers,
                    const Body& body) {
  const int64_t channels = params.channels, points = params.points;
  // A tile needs each channel of y in one piece.
  const bool is_staged = channels > 1 && !params.y_channel_last;
  constexpr int64_t kStride = S::kTilePoints + kLanes;
  planner.look_ahead({});
  const Range all = {0, params.x_batch.entries()};
  workers.for_ranges(ceil_div(all.end, each), each * cycles_per_entry, [&](Range stacks) {
    const Scratch memory(is_staged ? (channels * kStride + kTileSlack) * sizeof(float) : 0);
    float* const stage = memory.as<float>();
    // For `copy`, each plane of an entry is a row.
    const auto copy_each = [&](Range entries, auto copy) {
      for (int64_t i = 0; i < entries.size(); ++i) {
        copy({y_of(params, entries.begin + i).data, 1, points}, {{0, points}, {0, channels}},
             stage + i * points, kStride);
      }
    };
    for_each_piece(all.from(stacks.begin * each, stacks.size() * each), each, [&](Range entries) {
      const Image x = image_of(params.x, entries.begin, channels, params.pixels, false);
      const Image y = is_staged ? Image{{stage, DType::kFloat32}, kStride, 1}
                                : y_of(params, entries.begin, reader.streams);
      if (is_staged && !reader.writes_y) copy_each(entries, read_rows);
      body(Job<S>{params, planner, entries.begin, Source{x, 0}, y},
           Range{0, entries.size() * points});
      if (is_staged && reader.writes_y) copy_each(entries, write_rows);
    });
  });
}

// Calls `body(job, points)` on runs of whole tiles that cover the batch.
template <class S, class Body>
void for_each_run(const GridSample& params, Reader reader, const Workers& workers,
                  const Body& body) {
  const Planner<S> planner(params);
  const int64_t channels = params.channels, pixels = params.pixels;
  const int64_t images = params.x_batch.slices(), sharers = params.x_batch.sharers();
  const int64_t tiles = ceil_div(params.points, S::kTilePoints);
  const double cycles_per_tile =
      least(params.points, S::kTilePoints) * (4 + 0.3 * S::kTaps * (channels + 1));

  if (const int64_t each = entries_per_stack<S>(params); each > 1)
    return for_each_stack(params, planner, each, cycles_per_tile, reader, workers, body);

  const bool is_repacked = is_worth_repacking(params, planner, reader);
  const auto sparse = is_repacked ? std::nullopt : sparse_lookahead<S>(params);
  const int64_t lead = sparse ? 0 : crops_ahead<S>(params);
  const auto walk = [&](Range slab, const Workers& team, auto source_of) {
    team.for_ranges(slab.size() * sharers * tiles, cycles_per_tile, [&](Range range) {
      Planner<S> aimed = planner;
      if (lead > 0) aimed.look_ahead({});
      if (sparse) aimed.look_ahead(*sparse);
      for_each_run_of(range, tiles, [&](int64_t visit, Range run) {
        const int64_t image = slab.begin + visit / sharers;
        const int64_t entry = params.x_batch.entry_of(image, visit % sharers);
        const Range points = {run.begin * S::kTilePoints,
                              least(run.end * S::kTilePoints, params.points)};
        if (tiles > 2) aimed.look_ahead(lookahead_of(params, planner, entry, points));
        if (lead > 0 && visit + lead < range.end) {
          const int64_t later = slab.begin + (visit + lead) / sharers;
          ask_for_crop<S>(params, planner.axes(),
                          params.x_batch.entry_of(later, (visit + lead) % sharers),
                          source_of(later));
        }
        body(Job<S>{params, aimed, entry, source_of(image), y_of(params, entry, reader.streams)},
             points);
      });
    });
  };

  if (is_repacked) {
    return for_each_repacked_slab(params, sharers * tiles * cycles_per_tile, workers,
                                  [&](Range slab, const Workers& team, auto copy_of) {
                                    walk(slab, team, [&](int64_t image) {
                                      return Source{copy_of(image), static_cast<uint32_t>(pixels)};
                                    });
                                  });
  }
  const int64_t unsafe = channels % kLanes == 0 ? 0 : ceil_div(kLanes, channels);
  walk({0, images}, workers, [&](int64_t image) {
    const int64_t safe = most(least((images - image) * pixels - unsafe, pixels), 0);
    return Source{image_of(params.x, image, channels, pixels, params.x_channel_last),
                  static_cast<uint32_t>(safe)};
  });
}

}  // namespace jax_cann::JAX_CANN_ISA
