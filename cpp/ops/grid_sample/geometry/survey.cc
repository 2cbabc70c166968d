#include "ops/grid_sample/geometry/survey.h"

#include <cmath>

#include "base/memory.h"
#include "ops/grid_sample/geometry/axes.h"
#include "ops/grid_sample/tuning.h"

namespace jax_cann::survey {
namespace {

using namespace tuning::survey;

// One entry's grid, in pixels.
class Points {
 public:
  Points(const GridSample& params, int64_t entry)
      : params_(params),
        grid_(params.grid + params.grid_batch.slice_of(entry) * params.points * params.axes) {
    for (int i = 0; i < params.axes; ++i) axes_[i] = axis_of(params, i);
  }

  const Axis& axis(int i) const { return axes_[i]; }
  float at(int64_t point, int i) const {
    const float coordinate = value_at(grid_, point * params_.axes + (i ^ params_.swaps_axes));
    return (coordinate + axes_[i].offset) * axes_[i].scale - axes_[i].shift;
  }

  // Roughly the first pixel that the point reads.
  double corner(int64_t point) const {
    const bool is_clamped =
        params_.padding == Padding::kZeros || params_.padding == Padding::kBorder;
    double corner = 0;
    for (int i = 0; i < params_.axes; ++i) {
      const float pixel = at(point, i),
                  inside = pixel > 0 ? (pixel < axes_[i].last ? pixel : axes_[i].last) : 0;
      corner += std::floor(is_clamped ? inside : pixel) * static_cast<double>(axes_[i].stride);
    }
    return corner;
  }

  // Around the middle of the grid, in pixels along axis i for each step of `stride` points. NaN
  // where the grid is far from straight.
  float pace(int i, int64_t stride) const {
    const int64_t width = params_.line_points,
                  middle = params_.points / width / 2 * width + width / 2;
    const float before = at(middle - kPaceSteps * stride, i),
                after = at(middle + kPaceSteps * stride, i);
    const bool is_straight = std::abs(before + after - 2 * at(middle, i)) < kMostBendPixels;
    return is_straight ? (after - before) / (2 * kPaceSteps) : NAN;
  }

 private:
  const GridSample& params_;
  Elements grid_;
  Axis axes_[3];
};

int64_t entry_at(const GridSample& params, int place, int places) {
  return params.x_batch.entries() * (2 * place + 1) / (2 * places);
}

// Calls `body(points, point)` for places spread over the batch and the grid.
template <class Body>
void for_each_place(const GridSample& params, Body body) {
  if (params.x_batch.entries() == 0 || params.points == 0) return;
  for (int place = 0; place < kPlaces; ++place)
    body(Points(params, entry_at(params, place, kPlaces)),
         params.points * (2 * place + 1) / (2 * kPlaces + 1));
}

// 0 for a move that is not finite, or too long to be worth a prefetch.
int64_t whole_pixels(float move) { return std::abs(move) < 1 << 16 ? std::lround(move) : 0; }

}  // namespace

int places_moving(const GridSample& params, int64_t step, const Move& holds) {
  int count = 0;
  for_each_place(params, [&](const Points& points, int64_t point) {
    const int64_t later = least(point + step, params.points - 1);
    bool is_held = true;
    for (int i = 0; i < params.axes; ++i)
      is_held &= holds(i, points.at(later, i) - points.at(point, i));
    count += is_held;
  });
  return count;
}

bool mostly_moves(const GridSample& params, int64_t step, const Move& holds) {
  return 2 * places_moving(params, step, holds) > kPlaces;
}

bool stays_near(const GridSample& params, int64_t step) {
  return mostly_moves(params, step, [&](int axis, float pixels) {
    return axis == 0 ||
           std::abs(pixels) < kNearShare * std::fmin(params.sizes[axis], kTallestLines);
  });
}

bool is_flow(const GridSample& params) {
  return mostly_moves(params, kFlowPoints, [](int axis, float pixels) {
    return std::abs(pixels - (axis == 0 ? kFlowPoints : 0)) < kFlowPixels;
  });
}

bool is_lattice(const GridSample& params) {
  const int64_t width = params.line_points, last_pair = params.points / width - 2;
  for (int i = 0; i < 3; ++i) {
    const Points points(params, (params.x_batch.entries() - 1) * i / 2);
    const int64_t top = last_pair * (i + 1) / 4 * width, bottom = top + width;
    for (const int64_t column : {width / 3, width / 2, width - 1}) {
      const bool is_aligned = points.at(top + column, 0) == points.at(bottom + column, 0) &&
                              points.at(top + column, 1) == points.at(top, 1) &&
                              points.at(bottom + column, 1) == points.at(bottom, 1);
      if (!is_aligned) return false;
    }
  }
  return true;
}

double coherence(const GridSample& params) {
  int near = 0, pairs = 0;
  for_each_place(params, [&](const Points& points, int64_t first) {
    double before = points.corner(first);
    for (int64_t point = first + 1; point < least(first + kPointsEach, params.points);
         ++point, ++pairs) {
      const double corner = points.corner(point);
      near += std::abs(corner - before) <= kNearPixels;
      before = corner;
    }
  });
  return pairs == 0 ? 1 : static_cast<double>(near) / pairs;
}

double coverage(const GridSample& params) {
  // Such steps spread evenly over lines of any length.
  constexpr double kGoldenStep = 0.618034;
  double total = 0;
  for (int place = 0; place < kCoveredEntries; ++place) {
    const Points points(params, entry_at(params, place, kCoveredEntries));
    double share = 1;
    for (int i = 0; i < params.axes; ++i) {
      const Axis& axis = points.axis(i);
      float low = axis.last, high = 0;
      for (int k = 0; k < kPointsEach; ++k) {
        const double along = k * kGoldenStep - static_cast<int>(k * kGoldenStep);
        const float pixel = points.at(static_cast<int64_t>(along * params.points), i);
        low = pixel < low ? pixel : low;
        high = pixel > high ? pixel : high;
      }
      share *= std::fmax(std::fmin(high, axis.last) - std::fmax(low, 0) + 1, 0) / axis.size;
    }
    total += share;
  }
  return total / kCoveredEntries;
}

Steepness steepness_of(const GridSample& params, int64_t entry) {
  using namespace tuning::transposed;
  const Points points(params, entry);
  const int64_t width = params.line_points;
  const float descent = std::abs(points.pace(1, 1));
  if (!(descent > kLeastDescent && descent > kLeastRatio * std::abs(points.pace(1, width))))
    return Steepness::kNone;
  return points.pace(0, width) < 0 ? Steepness::kLeftward : Steepness::kRightward;
}

bool has_steep_entry(const GridSample& params) {
  const int places = static_cast<int>(least(params.x_batch.entries(), kPlaces));
  for (int place = 0; place < places; ++place) {
    if (steepness_of(params, entry_at(params, place, places)) != Steepness::kNone) return true;
  }
  return false;
}

int64_t pixels_ahead(const GridSample& params, int64_t entry, int64_t steps) {
  const Points points(params, entry);
  return whole_pixels(steps * points.pace(0, 1)) +
         whole_pixels(steps * points.pace(1, 1)) * points.axis(1).stride;
}

Lookahead lookahead_of(const GridSample& params, int64_t tile_points, int64_t entry,
                       int64_t first_point) {
  using namespace tuning::line_prefetch;
  constexpr int64_t kPixelsPerCacheLine = kCacheLine / sizeof(float);
  const Points points(params, entry);
  const int outer = params.axes - 1;
  const int64_t line = params.line_points, centre = params.points / 2 + least(line / 2, kPaceSteps);
  const float bend =
      points.at(centre, outer) - 2 * points.at(centre + 1, outer) + points.at(centre + 2, outer);
  if (std::abs(bend) > kMostBendPixels && params.image_bytes() >= kLargeImageBytes)
    return {0, true};

  const int64_t last_line = params.points / line - 1 - lines_ahead(tile_points, line) - kExtraLines;
  if (last_line < 0) return flow_lookahead(params, tile_points);
  const int64_t middle = least(first_point / line, last_line) * line + line / 2;
  // Whether a point is as far down the image as it is down the grid.
  const auto keeps_its_place = [&](int64_t point) {
    const float share = static_cast<float>(point) / params.points;
    return std::abs(points.at(point, outer) - share * params.sizes[outer]) < kLargestDriftLines;
  };
  const bool is_in_order = keeps_its_place(middle - line / 4) && keeps_its_place(middle + line / 4);
  const int64_t lines = lines_ahead(tile_points, line) + (is_in_order ? 0 : kExtraLines);

  int64_t ahead = 0;
  for (int i = 0; i < params.axes; ++i) {
    const int64_t move = whole_pixels(points.at(middle + lines * line, i) - points.at(middle, i));
    ahead += move * points.axis(i).stride;
    // Along a line of the image, only the next cache line is new.
    if (i == 0 && 4 * std::abs(move) > lines)
      ahead += move > 0 ? kPixelsPerCacheLine : -kPixelsPerCacheLine;
  }
  return {ahead};
}

}  // namespace jax_cann::survey
