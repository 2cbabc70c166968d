// The sizes of an array's axes.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace jax_cann {

using Shape = std::vector<int64_t>;

// Sizes that someone else owns. Allocating a Shape for each buffer would slow a small call.
class ShapeView {
 public:
  ShapeView(const int64_t* begin, const int64_t* end) : begin_(begin), end_(end) {}
  ShapeView(const Shape& shape) : ShapeView(shape.data(), shape.data() + shape.size()) {}

  const int64_t* begin() const { return begin_; }
  const int64_t* end() const { return end_; }
  size_t size() const { return end_ - begin_; }
  bool empty() const { return begin_ == end_; }
  int64_t operator[](size_t axis) const { return begin_[axis]; }
  int64_t front() const { return *begin_; }
  int64_t back() const { return end_[-1]; }

  bool operator==(ShapeView other) const {
    return std::equal(begin_, end_, other.begin_, other.end_);
  }
  Shape copy() const { return Shape(begin_, end_); }

 private:
  const int64_t* begin_;
  const int64_t* end_;
};

inline int64_t product(ShapeView shape) {
  // Unsigned, because the other axes of an empty array may overflow before the zero is met.
  uint64_t count = 1;
  for (int64_t size : shape) count *= static_cast<uint64_t>(size);
  return static_cast<int64_t>(count);
}

}  // namespace jax_cann
