// Boxes come by falling score, and each meets only those that were kept, a vector at a time. The
// threads test a round of boxes against earlier rounds, which leaves little to do in order.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "ops/nms/params.h"
#include "simd/vector.h"

namespace jax_cann::JAX_CANN_ISA::nms {
namespace {

constexpr int64_t kRound = 256;

struct Box {
  float left, top, right, bottom, area;
  int32_t kind;

  // One that is inside out, or whose area overflows, overlaps nothing.
  Box(const float* corners, int32_t kind)
      : left(corners[0]),
        top(corners[1]),
        right(corners[2]),
        bottom(corners[3]),
        area((right - left) * (bottom - top)),
        kind(kind) {}

  bool can_overlap() const { return right > left && area > 0 && area < INFINITY; }
};

class Kept {
 public:
  Kept(int64_t room, float threshold)
      : threshold_(max(0.0f, threshold)), groups_(ceil_div(room, kLanes)) {}

  int64_t size() const { return size_; }

  void add(const Box& box) {
    if (!box.can_overlap()) return;
    Group& group = groups_[size_ / kLanes];
    const int64_t lane = size_++ % kLanes;
    group.left[lane] = box.left, group.top[lane] = box.top;
    group.right[lane] = box.right, group.bottom[lane] = box.bottom;
    group.area[lane] = box.area, group.kind[lane] = box.kind;
  }

  // Looks at least at those from `first` on. Spare lanes hold empty boxes.
  bool suppress(const Box& box, int64_t first) const {
    if (!box.can_overlap()) return false;
    const Floats left = splat(box.left), top = splat(box.top), right = splat(box.right),
                 bottom = splat(box.bottom);
    for (int64_t i = first / kLanes; i * kLanes < size_; ++i) {
      const Group& group = groups_[i];
      const Floats width = min(load(group.right), right) - max(load(group.left), left);
      const Floats height = min(load(group.bottom), bottom) - max(load(group.top), top);
      const Floats shared = max(width, Floats{}) * max(height, Floats{});
      const Floats iou = shared / ((load(group.area) + box.area) - shared);
      if (sign_bits((iou > threshold_) & (read_as<Ints>(group.kind) == box.kind)) != 0) return true;
    }
    return false;
  }

 private:
  struct Group {
    float left[kLanes], top[kLanes], right[kLanes], bottom[kLanes], area[kLanes];
    int32_t kind[kLanes];
  };

  float threshold_;
  std::vector<Group> groups_;
  int64_t size_ = 0;
};

struct Candidate {
  uint32_t rank;
  int32_t index;
};

// The boxes that may be kept, by a radix sort, which leaves ties in order.
std::vector<Candidate> by_falling_score(const float* boxes, const float* scores, int64_t count) {
  std::vector<Candidate> sorted;
  sorted.reserve(count);
  for (int32_t index = 0; index < count; ++index) {
    const float* const box = boxes + 4 * int64_t{index};
    if (!(scores[index] > -INFINITY) ||
        !std::all_of(box, box + 4, [](float a) { return std::isfinite(a); }))
      continue;
    const uint32_t bits = scores[index] == 0 ? 0 : bits_as<uint32_t>(scores[index]);
    sorted.push_back({bits >> 31 ? bits : INT32_MAX - bits, index});
  }
  std::vector<Candidate> spare(sorted.size());
  for (int shift = 0; shift < 32; shift += 8) {
    uint32_t starts[257] = {};
    for (const Candidate& each : sorted) ++starts[(each.rank >> shift & 255) + 1];
    std::partial_sum(starts, starts + 256, starts);
    for (const Candidate& each : sorted) spare[starts[each.rank >> shift & 255]++] = each;
    sorted.swap(spare);
  }
  return sorted;
}

void select(const Nms& params, int64_t entry, const Workers& workers) {
  const int64_t count = params.count;
  const float* const boxes = params.boxes + 4 * params.boxes_batch.slice_of(entry) * count;
  const int32_t* const classes = params.classes + params.classes_batch.slice_of(entry) * count;
  const std::vector<Candidate> order =
      by_falling_score(boxes, params.scores + params.scores_batch.slice_of(entry) * count, count);
  const auto box_at = [&](int64_t place) {
    return Box(boxes + 4 * int64_t{order[place].index}, classes[order[place].index]);
  };
  Kept kept(least(count, params.most_kept),
            params.threshold[params.threshold_batch.slice_of(entry)]);
  int32_t *next = params.indices + entry * params.most_kept, *const end = next + params.most_kept;
  for (int64_t first = 0; first < static_cast<int64_t>(order.size()) && next < end;
       first += kRound) {
    const int64_t size = least(kRound, order.size() - first), earlier = kept.size();
    bool is_gone[kRound];
    workers.for_each(size, 10 + 5.0 * earlier / kLanes,
                     [&](int64_t i) { is_gone[i] = kept.suppress(box_at(first + i), 0); });
    for (int64_t i = 0; i < size && next < end; ++i) {
      if (is_gone[i] || kept.suppress(box_at(first + i), earlier)) continue;
      kept.add(box_at(first + i));
      *next++ = order[first + i].index;
    }
  }
  std::fill(next, end, -1);
}

}  // namespace

void nms(const Nms& params, const Workers& workers) {
  const int64_t entries = params.boxes_batch.entries();
  const Workers alone(1, nullptr);
  const double kept = least(params.count, params.most_kept);
  workers.for_each(entries, 1000 + 30.0 * params.count + kept * kept / 2,
                   [&](int64_t entry) { select(params, entry, entries == 1 ? workers : alone); });
}

}  // namespace jax_cann::JAX_CANN_ISA::nms
