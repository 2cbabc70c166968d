// Which pixels to ask for early. The hardware cannot follow reads that cross the image's lines.
// What is guessed here never affects a result.
#pragma once

#include <cmath>
#include <optional>

#include "base/memory.h"
#include "ops/grid_sample/survey.h"

namespace jax_cann::JAX_CANN_ISA {

// Whether the lines of x that an even grid meets are too many for a cache to keep between calls.
template <class S>
bool reads_from_memory(const GridSample& params) {
  const int64_t bytes = params.x_bytes();
  if (!overflows_caches(bytes)) return false;
  const double share = std::pow(reads_per_pixel<S>(params), 1 - 1.0 / S::kAxes);
  // A cache line holds several lines of a narrow image.
  const int64_t line_bytes =
      params.sizes[0] * (params.x_channel_last ? params.channels : 1) * size_of(params.x.dtype);
  const double neighbours = std::fmax(1.0 * kCacheLine / line_bytes, 1);
  return overflows_caches(static_cast<int64_t>(std::fmin(share * neighbours, 1) * bytes));
}

// Whether the grid shrinks such an x, or reads it here and there.
template <class S>
bool has_cold_taps(const GridSample& params) {
  return reads_from_memory<S>(params) &&
         2 * params.points * params.x_batch.sharers() <= params.pixels &&
         !mostly_moves<S>(params, 1, [](int, float pixels) { return std::abs(pixels) < 1.5f; });
}

// A few points in each of many planes share no cache lines, but read every plane at the same
// places.
template <class S>
std::optional<Lookahead> sparse_lookahead(const GridSample& params) {
  const bool is_sparse = !params.x_channel_last && params.channels >= 8 &&
                         params.points <= 2 * S::kTilePoints && 2 * params.points <= params.pixels;
  if (!is_sparse || !overflows_caches(params.x_bytes())) return {};
  return Lookahead{kPlanesPerPass * params.pixels, false, false, true};
}

// Improves on a new planner's guess, from the first line of `run`. The grid may be turned,
// mirrored or zoomed. It has more than two tiles.
template <class S>
Lookahead lookahead_of(const GridSample& params, const Planner<S>& planner, int64_t entry,
                       Range run) {
  constexpr int64_t kPixelsPerCacheLine = kCacheLine / sizeof(float);
  // A grid that crosses the image's lines meets a cache line at one end, and may ask for it only
  // some lines later.
  constexpr int64_t kExtraLines = 4;
  constexpr float kLargestDrift = 16;
  constexpr int64_t kSmallImageBytes = 256 << 10, kLargeImageBytes = 2 << 20;
  const auto place = [&](int64_t point, int axis) {
    return to_pixel(planner.axes()[axis], splat(coordinate_of<S>(params, entry, point, axis)));
  };
  const int64_t line = params.line_points;
  const auto down = [&](int64_t step) {
    return place(params.points / 2 + least(line / 2, 8) + step, S::kAxes - 1)[0];
  };
  if (std::abs(down(0) - 2 * down(1) + down(2)) > 4) {
    // Points that jump about soon read all of a small image, and so ask for the next one.
    const int64_t values = params.channels * params.pixels, bytes = params.image_bytes();
    if (bytes <= kSmallImageBytes) return {params.x_channel_last ? params.pixels : values};
    if (bytes >= kLargeImageBytes) return {0, false, true};
  }
  const int64_t last_line = params.points / line - 1 - lines_ahead<S>(line) - kExtraLines;
  if (last_line < 0) return {planner.ahead(), planner.has_flow()};
  const int64_t middle = least(run.begin / line, last_line) * line + line / 2;
  // Whether a point is as far down the image as it is down the grid.
  const auto keeps_its_place = [&](int64_t point) {
    const float share = static_cast<float>(point) / params.points;
    return std::abs(place(point, S::kAxes - 1)[0] - share * planner.axes().back().size) <
           kLargestDrift;
  };
  const bool is_in_order = keeps_its_place(middle - line / 4) && keeps_its_place(middle + line / 4);
  const int64_t lines = lines_ahead<S>(line) + (is_in_order ? 0 : kExtraLines);

  int64_t ahead = 0;
  for (int i = 0; i < S::kAxes; ++i) {
    const float move = round(place(middle + lines * line, i) - place(middle, i))[0];
    if (!(std::abs(move) < 1 << 16)) continue;
    ahead += static_cast<int64_t>(move) * planner.axes()[i].stride;
    // Along a line of the image, only the next cache line is new.
    if (i == 0 && 4 * std::abs(move) > lines)
      ahead += move > 0 ? kPixelsPerCacheLine : -kPixelsPerCacheLine;
  }
  return {ahead, is_in_order && planner.has_flow()};
}

}  // namespace jax_cann::JAX_CANN_ISA
