#pragma once

#include <cstdint>

namespace jax_cann {

constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t round_up(int64_t a, int64_t b) { return ceil_div(a, b) * b; }
constexpr int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }
constexpr int64_t most(int64_t a, int64_t b) { return a > b ? a : b; }

// The half-open range [begin, end).
struct Range {
  int64_t begin;
  int64_t end;

  constexpr int64_t size() const { return end - begin; }
  // Up to `count` items from `first` on.
  constexpr Range from(int64_t first, int64_t count) const {
    return {first, least(first + count, end)};
  }
  // Its size is 0 or less where the two do not meet.
  constexpr Range within(Range other) const {
    return {most(begin, other.begin), least(end, other.end)};
  }
};

// Calls `body(piece)` for each piece of up to `size` items, in order.
template <class Body>
inline __attribute__((always_inline)) void for_each_piece(Range whole, int64_t size,
                                                          const Body& body) {
  for (int64_t first = whole.begin; first < whole.end; first += size) body(whole.from(first, size));
}

// For items numbered across groups of `count`, calls `body(group, items)` for each group in
// `range`.
template <class Body>
void for_each_run_of(Range range, int64_t count, const Body& body) {
  for (int64_t group = range.begin / count; group * count < range.end; ++group) {
    body(group, Range{range.begin - group * count, range.end - group * count}.within({0, count}));
  }
}

}  // namespace jax_cann
