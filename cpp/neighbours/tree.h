// A cloud's finite points in a k-d tree. Each box is tight and is cut in the middle of its longest
// side, so an outlier costs one level, and a crowd gets as many as it needs.
#pragma once

#include <vector>

#include "base/memory.h"
#include "simd/points.h"

namespace jax_cann::JAX_CANN_ISA {

class CloudTree {
 public:
  struct Point {
    float xyz[3];
    int32_t index;
  };

  struct Node {
    float low[4];
    float high[4];
    int32_t lowest_index;
    int32_t begin;
    int32_t end;
    // The first of two, which has the points up to `cut` along `axis`. 0 in a leaf.
    uint32_t child;
    int32_t axis;
    float cut;
  };

  CloudTree(const float* xyz, int64_t count, int64_t leaf_points)
      : memory_(2 * count * sizeof(Point)) {
    for_each_finite(xyz, count, [&](int64_t index, const float* at) {
      points()[size_++] = {{at[0], at[1], at[2]}, static_cast<int32_t>(index)};
    });
    if (size_ == 0) return;
    nodes_.reserve(4 * size_ / leaf_points + 1);
    add_node(0, size_);
    std::vector<uint32_t> waiting = {0};
    while (!waiting.empty()) {
      const uint32_t number = waiting.back(), child = static_cast<uint32_t>(nodes_.size());
      waiting.pop_back();
      const int32_t begin = nodes_[number].begin, end = nodes_[number].end;
      if (end - begin <= leaf_points) continue;
      nodes_[number].child = child;
      const int32_t middle = split(nodes_[number]);
      add_node(begin, middle);
      add_node(middle, end);
      waiting.push_back(child + 1);
      waiting.push_back(child);
    }
  }

  // Neighbours in this order are near each other.
  Point* points() const { return memory_.as<Point>(); }
  int32_t size() const { return size_; }
  // The root is the first, unless there are no points.
  const std::vector<Node>& nodes() const { return nodes_; }

 private:
  using Corner = Vector<float, 4>;

  void add_node(int32_t begin, int32_t end) {
    Corner low = read_as<Corner>(points() + begin), high = low;
    for (int32_t place = begin + 1; place < end; ++place) {
      const Corner point = read_as<Corner>(points() + place);
      low = min(point, low);
      high = max(point, high);
    }
    // Splits keep the points of each side in order.
    nodes_.push_back({{}, {}, points()[begin].index, begin, end, 0, 0, INFINITY});
    write_as(nodes_.back().low, low);
    write_as(nodes_.back().high, high);
  }

  // Returns where the second child starts.
  int32_t split(Node& node) {
    const auto extent = [&](int axis) { return node.high[axis] - node.low[axis]; };
    const int wider = extent(1) > extent(0), axis = extent(2) > extent(wider) ? 2 : wider;
    const float middle = node.low[axis] / 2 + node.high[axis] / 2;
    const float cut =
        middle >= node.low[axis] && middle < node.high[axis] ? middle : node.low[axis];
    // Copies of one point are halved by index, so that a tie can skip the later half.
    if (!(cut < node.high[axis])) return node.begin + (node.end - node.begin) / 2;
    node.axis = axis;
    node.cut = cut;
    Point *before = points() + node.begin, *const spare = points() + size_, *after = spare;
    for (const Point *point = before, *end = points() + node.end; point < end; ++point) {
      const bool is_before = point->xyz[axis] <= cut;
      const Corner bits = read_as<Corner>(point);
      write_as(before, bits);
      write_as(after, bits);
      before += is_before;
      after += !is_before;
    }
    std::memcpy(before, spare, (after - spare) * sizeof(Point));
    return static_cast<int32_t>(before - points());
  }

  Scratch memory_;  // the points, and as much room to split them in
  int32_t size_ = 0;
  std::vector<Node> nodes_;
};

}  // namespace jax_cann::JAX_CANN_ISA
