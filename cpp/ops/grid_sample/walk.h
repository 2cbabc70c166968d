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

// Images that follow each other in x, as given.
inline Source source_in_x(const GridSample& params, Range images) {
  const int64_t channels = params.channels, pixels = params.pixels;
  const int64_t unsafe = channels % kLanes == 0 ? 0 : ceil_div(kLanes, channels);
  const int64_t left = (params.x_batch.slices() - images.begin) * pixels;
  return {image_of(params.x, images.begin, channels, pixels, params.x_channel_last),
          static_cast<uint32_t>(most(least(left - unsafe, images.size() * pixels), 0))};
}

// A box that holds one of x's last rows cannot be read in whole vectors. In a few small images most
// boxes do, so those are copied to where there is room.
class SourceWithSlack {
 public:
  SourceWithSlack(const GridSample& params, double reads_per_pixel)
      : params_(params), copy_(bytes_of_copy(reads_per_pixel)) {
    if (copy_.as<char>()) std::memcpy(copy_.as<char>(), params.x.data, params.x_bytes());
  }

  Source source_of(int64_t image) const {
    if (!copy_.as<char>()) return source_in_x(params_, {image, image + 1});
    const Elements x = {copy_.as<char>(), params_.x.dtype};
    return {image_of(x, image, params_.channels, params_.pixels, true),
            static_cast<uint32_t>(params_.pixels)};
  }

 private:
  int64_t bytes_of_copy(double reads_per_pixel) const {
    const bool has_ragged_rows =
        params_.x_channel_last && params_.channels > 1 && params_.channels % kLanes != 0;
    const int64_t bytes = params_.x_bytes();
    const bool is_repaid = has_ragged_rows && bytes <= kSmallCopyBytes && reads_per_pixel >= 4;
    return is_repaid ? bytes + sizeof(Floats) : 0;
  }

  const GridSample& params_;
  Scratch copy_;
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

// Calls `body(job, points)` on the tile of each stack of `each` entries.
template <class S, class Body>
void for_each_stack(const GridSample& params, Planner<S> planner, int64_t each,
                    double cycles_per_entry, Reader reader, const Workers& workers,
                    const Body& body) {
  planner.look_ahead({});
  planner.expect_cold_taps(has_cold_taps<S>(params));
  const Range all = {0, params.x_batch.entries()};
  workers.for_ranges(ceil_div(all.end, each), each * cycles_per_entry, [&](Range stacks) {
    const StackedPlanes planes(params, each);
    for_each_piece(all.from(stacks.begin * each, stacks.size() * each), each, [&](Range entries) {
      const Image y =
          reader.writes_y ? planes.to_write(entries, reader.streams) : planes.read(entries);
      body(Job<S>{params, planner, entries.begin, source_in_x(params, entries), y},
           Range{0, entries.size() * params.points});
      if (reader.writes_y) planes.write(entries);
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
  // Points that lie far apart miss the first-level cache in each plane, or in a large x the second.
  const double cycles_per_miss = 2 * params.points > pixels             ? 0
                                 : images * channels * pixels > 1 << 18 ? 2.2
                                                                        : 0.7;
  const double cycles_per_tap =
      0.3 * (channels + 1) + cycles_per_miss * (params.x_channel_last ? 2 : channels + 1);
  const double cycles_per_tile =
      least(params.points, S::kTilePoints) * (4 + cycles_per_tap * S::kTaps);

  if (const int64_t each = entries_per_stack<S>(params); each > 1) {
    // Values from planes are gathered and copied one by one.
    const double cycles =
        cycles_per_tile + (has_planes(params) ? 4.0 * params.points * channels : 0);
    return for_each_stack(params, planner, each, cycles, reader, workers, body);
  }

  const bool is_repacked = is_worth_repacking(params, planner, reader);
  const auto sparse = is_repacked ? std::nullopt : sparse_lookahead<S>(params);
  const int64_t lead = sparse ? 0 : crops_ahead<S>(params);
  const bool is_cold = !is_repacked && !sparse && lead == 0 && has_cold_taps<S>(params);
  const auto walk = [&](Range slab, Portion portion, const Workers& team, auto source_of) {
    const Range own = portion.of(slab.size() * sharers * tiles);
    team.for_ranges(own.size(), cycles_per_tile, [&](Range claimed) {
      const Range range = {own.begin + claimed.begin, own.begin + claimed.end};
      Planner<S> aimed = planner;
      aimed.expect_cold_taps(is_cold);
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
    return for_each_repacked_slab(
        params, sharers * tiles * cycles_per_tile, stays_near<S>(params, 32), workers,
        [&](Range slab, Portion portion, const Workers& team, auto copy_of) {
          walk(slab, portion, team, [&](int64_t image) {
            return Source{copy_of(image), static_cast<uint32_t>(pixels)};
          });
        });
  }
  const SourceWithSlack x(params, reads_per_pixel<S>(params));
  walk({0, images}, {}, workers, [&](int64_t image) { return x.source_of(image); });
}

}  // namespace jax_cann::JAX_CANN_ISA
