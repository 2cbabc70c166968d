// A crowded ball fills soonest by scanning the cloud in order, and a sparse one by visiting the
// cells around it. Each query scans for as long as its cells would take, and then visits them.
#include <algorithm>
#include <optional>

#include "neighbours/cells.h"
#include "ops/ball_query/params.h"

namespace jax_cann::JAX_CANN_ISA::ball_query {
namespace {

// Sorting a point into its cell costs about as much as testing it against this many centres.
constexpr int64_t kCentresThatRepayCells = 64;

class Ball {
 public:
  Ball(const float* centre, float radius, int32_t* found, int64_t wanted)
      : centre_{splat(centre[0]), splat(centre[1]), splat(centre[2])},
        limit_(splat(radius * radius)),
        found_(found),
        wanted_(wanted) {}

  bool is_full() const { return count_ == wanted_; }

  void scan(const float* xyz, int64_t count) {
    for (int64_t first = 0; first < count && !is_full(); first += kLanes) {
      Points points;
      load_points(xyz + 3 * first, count - first, points);
      for (uint32_t lanes = inside(points); lanes != 0 && !is_full(); lanes &= lanes - 1) {
        found_[count_++] = static_cast<int32_t>(first + __builtin_ctz(lanes));
      }
    }
  }

  // Adds the points of a run from index `first_index` on, where they are among the lowest.
  void visit(const CloudCells& cells, Range places, int64_t first_index) {
    for (int64_t place = places.begin; place < places.end; place += kLanes) {
      Points points;
      cells.load_at(place, points);
      uint32_t lanes = inside(points) & kAllLanes >> most(place + kLanes - places.end, 0);
      for (; lanes != 0; lanes &= lanes - 1) {
        const int32_t index = cells.index_at(place + __builtin_ctz(lanes));
        if (index >= first_index && !(is_full() && index > found_[count_ - 1])) insert(index);
      }
    }
  }

  void pad() { std::fill(found_ + count_, found_ + wanted_, count_ == 0 ? -1 : found_[0]); }

 private:
  // A point that is not finite is at no distance below the limit.
  JAX_CANN_INLINE uint32_t inside(const Points& points) const {
    return sign_bits(squared_distance(points, centre_) < limit_);
  }

  void insert(int32_t index) {
    int64_t place = is_full() ? count_ - 1 : count_++;
    for (; place > 0 && found_[place - 1] > index; --place) found_[place] = found_[place - 1];
    found_[place] = index;
  }

  Points centre_;
  Floats limit_;
  int32_t* found_;
  int64_t wanted_;
  int64_t count_ = 0;
};

void query_cloud(const Search::Part& part, float radius, int64_t samples, int32_t* indices) {
  const float* const xyz = part.xyz;
  const int64_t count = radius > 0 ? part.points : 0;
  std::optional<CloudCells> cells;
  if (count > 0 && part.rows >= kCentresThatRepayCells) cells.emplace(xyz, count, radius);
  for (int64_t row = 0; row < part.rows; ++row) {
    const float* centre = part.centres + 3 * row;
    Ball ball(centre, radius, indices + row * samples, samples);
    if (is_finite_point(centre)) {
      int64_t scanned = count;
      if (cells) {
        int64_t nearby = 0;
        cells->for_each_run(centre, radius, [&](Range places) { nearby += places.size(); });
        // Keeping the lowest indices costs more for each point, the more of them are wanted.
        scanned = least(count, nearby * least(1 + nearby / 64, samples / 4 + 1));
      }
      ball.scan(xyz, scanned);
      if (scanned < count && !ball.is_full()) {
        cells->for_each_run(centre, radius,
                            [&](Range places) { ball.visit(*cells, places, scanned); });
      }
    }
    ball.pad();
  }
}

}  // namespace

void ball_query(const BallQuery& params, const Workers& workers) {
  const double cycles = 200 + 0.1 * params.points.total / most(params.points.clouds, 1);
  params.for_each_part(workers, cycles, [&](const Search::Part& part) {
    query_cloud(part, params.radius[params.radius_batch.slice_of(part.entry)], params.samples,
                params.indices + part.first_result);
  });
}

}  // namespace jax_cann::JAX_CANN_ISA::ball_query
