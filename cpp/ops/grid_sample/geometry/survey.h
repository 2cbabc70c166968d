// What a few samples of the grid say of its order. This is scalar code, built once.
#pragma once

#include <functional>

#include "ops/grid_sample/params.h"

namespace jax_cann::survey {

// At how many of the survey's places `holds(axis, pixels)` for every axis, where `pixels` lead
// from a point to the one `step` further on.
using Move = std::function<bool(int axis, float pixels)>;
int places_moving(const GridSample& params, int64_t step, const Move& holds);
bool mostly_moves(const GridSample& params, int64_t step, const Move& holds);

// Whether points `step` apart lie within a few lines, which the first-level cache keeps. In a small
// image, random points do not pass for such.
bool stays_near(const GridSample& params, int64_t step);
// Whether points step along the image's lines, a pixel each.
bool is_flow(const GridSample& params);
// Whether x follows the grid's columns alone, and y its lines alone. It has two lines or more.
bool is_lattice(const GridSample& params);
// The share of points that lie next to the one before.
double coherence(const GridSample& params);
// The share of an image that a box around its points takes up.
double coverage(const GridSample& params);

// The next three need a 2-D grid of more than 16 lines and columns.

// Whether the grid's lines run down the image, and then which way its columns go.
enum class Steepness { kNone, kRightward, kLeftward };
Steepness steepness_of(const GridSample& params, int64_t entry);
bool has_steep_entry(const GridSample& params);
// From a point's pixel to that of the one `steps` further along its line. 0 if that is unknown.
int64_t pixels_ahead(const GridSample& params, int64_t entry, int64_t steps);

// A guess at what later tiles will read. It never affects a result.
struct Lookahead {
  int64_t pixels = 0;      // from a point's pixel to one of theirs
  bool jumps_far = false;  // from point to point, in a large image
};

// How many lines of this length lie about a tile further on, and one more for a flow that bends.
constexpr int64_t lines_ahead(int64_t tile_points, int64_t length) {
  return ceil_div(tile_points, length) + 1;
}
inline Lookahead flow_lookahead(const GridSample& params, int64_t tile_points) {
  return {lines_ahead(tile_points, params.sizes[0]) * params.sizes[0]};
}
// From the line of `first_point`, for a grid of three tiles or more. It may be turned, mirrored or
// zoomed.
Lookahead lookahead_of(const GridSample& params, int64_t tile_points, int64_t entry,
                       int64_t first_point);

}  // namespace jax_cann::survey
