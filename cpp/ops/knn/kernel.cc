// Centres are sorted too, so that those in one vector lie together. They then walk the cloud's
// tree as one, and enter each box that could hold a nearer point for any of them.
#include <algorithm>
#include <cmath>
#include <vector>

#include "neighbours/tree.h"
#include "ops/knn/nearest.h"
#include "ops/knn/params.h"

namespace jax_cann::JAX_CANN_ISA::knn {
namespace {

constexpr int64_t kLeafPoints = 24;
// Building a tree costs about as much as testing each point against this many centres.
constexpr int64_t kCentresThatRepayTree = 8 * kLanes;

class Walk {
 public:
  Walk(const CloudTree& tree, int64_t wanted) : tree_(tree), nearest_(wanted) {}

  // A lane of NaN finds nothing.
  Nearest& search(const Points& centres) {
    nearest_.clear();
    Neighbours furthest = nearest_.furthest();
    const CloudTree::Node* const nodes = tree_.nodes().data();
    for (uint32_t number = 0;;) {
      const CloudTree::Node& node = nodes[number];
      const uint32_t lanes = sign_bits(best_case(node, centres).are_before(furthest));
      if (lanes != 0 && node.child != 0) {
        const uint32_t beyond = lanes & sign_bits(centres[node.axis] > node.cut);
        const bool second_first = 2 * __builtin_popcount(beyond) > __builtin_popcount(lanes);
        waiting_.push_back(node.child + !second_first);
        number = node.child + second_first;
        continue;
      }
      if (lanes != 0) visit(node, centres, furthest);
      if (waiting_.empty()) return nearest_;
      number = waiting_.back();
      waiting_.pop_back();
    }
  }

 private:
  // Rounding keeps order, so no point of the box comes out nearer.
  JAX_CANN_INLINE static Neighbours best_case(const CloudTree::Node& node, const Points& centres) {
    Points corner;
    JAX_CANN_UNROLL
    for (int axis = 0; axis < 3; ++axis)
      corner[axis] = clamp(centres[axis], splat(node.low[axis]), splat(node.high[axis]));
    return {squared_distance(corner, centres), splat(node.lowest_index)};
  }

  // Whether a point is nearer cannot be predicted, so those that are get listed with no branch.
  JAX_CANN_INLINE void visit(const CloudTree::Node& leaf, const Points& centres,
                             Neighbours& furthest) {
    const Neighbours none = Neighbours::none();
    for_each_piece({leaf.begin, leaf.end}, kLeafPoints, [&](Range places) JAX_CANN_INLINE_LAMBDA {
      Keys offered[kLeafPoints];
      int64_t count = 0;
      for (int64_t place = places.begin; place < places.end; ++place) {
        const CloudTree::Point& point = tree_.points()[place];
        const Points at = {splat(point.xyz[0]), splat(point.xyz[1]), splat(point.xyz[2])};
        const Floats squared = min(squared_distance(at, centres), none.squared);
        offered[count] = Keys({squared, splat(point.index) | (squared == none.squared)});
        count += sign_bits((squared <= furthest.squared) & (squared < none.squared)) != 0;
      }
      nearest_.offer(offered, count);
      furthest = nearest_.furthest();
    });
  }

  const CloudTree& tree_;
  Nearest nearest_;
  std::vector<uint32_t> waiting_;
};

void search_cloud(const Search::Part& part, int64_t k, float* distances, int32_t* indices) {
  const CloudTree tree(part.xyz, part.points,
                       part.rows < kCentresThatRepayTree ? INT32_MAX : kLeafPoints);
  const CloudTree order(part.centres, part.rows, kLanes);
  const int64_t found = least(k, tree.size());
  if (found < k || order.size() < part.rows) {
    std::fill_n(distances, part.rows * k, INFINITY);
    std::fill_n(indices, part.rows * k, -1);
  }
  if (found == 0) return;
  Walk walk(tree, found);
  for_each_piece({0, order.size()}, kLanes, [&](Range group) {
    const CloudTree::Point* const own = order.points() + group.begin;
    Points centres;
    for (int axis = 0; axis < 3; ++axis) {
      centres[axis] = splat(__builtin_nanf(""));
      for (int lane = 0; lane < group.size(); ++lane) centres[axis][lane] = own[lane].xyz[axis];
    }
    for (int lane = 0; lane < group.size(); ++lane) {
      prefetch(distances, own[lane].index * k);
      prefetch(indices, own[lane].index * k);
    }
    walk.search(centres).drain([&](int64_t rank, const Neighbours& neighbours) {
      for (int lane = 0; lane < group.size(); ++lane) {
        distances[own[lane].index * k + rank] = std::sqrt(neighbours.squared[lane]);
        indices[own[lane].index * k + rank] = neighbours.index[lane];
      }
    });
  });
}

}  // namespace

void knn(const Knn& params, const Workers& workers) {
  params.for_each_part(workers, 300 + 40.0 * params.samples, [&](const Search::Part& part) {
    search_cloud(part, params.samples, params.distances + part.first_result,
                 params.indices + part.first_result);
  });
}

}  // namespace jax_cann::JAX_CANN_ISA::knn
