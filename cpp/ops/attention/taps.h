// The taps of one query's points, four for each. The points of all heads and levels share the
// lanes, so each lane has its own image size.
#pragma once

#include <vector>

#include "geometry/axis.h"
#include "ops/attention/params.h"
#include "rows/rows.h"

namespace jax_cann::JAX_CANN_ISA::attention {

// The two taps along one axis.
struct Pair {
  Words first;
  Mask inside[2];
  Floats weights[2];

  JAX_CANN_INLINE Pair(Floats location, Ints size) {
    const Floats wanted = location * to_floats(size) - 0.5f;
    const Floats pixel = abs(wanted) <= kLargestIndex ? wanted : splat(kOutside),
                 whole = floor(pixel);
    first = bits_as<Words>(to_ints(whole));
    inside[0] = first < bits_as<Words>(size);
    inside[1] = first + 1 < bits_as<Words>(size);
    weights[1] = pixel - whole;
    weights[0] = 1 - weights[1];
  }
};

class QueryTaps {
 public:
  // Some consecutive points.
  struct Group {
    Ints width, height;
    Pair x, y;
    Floats weight;
  };

  // A row of the value is one head of one pixel.
  QueryTaps(const Attention& params, Range heads)
      : params_(params),
        first_(heads.begin * params.head_points()),
        count_(heads.size() * params.head_points()),
        padded_(round_up(count_, kLanes)),
        tables_(3 * padded_),
        rows_(4 * padded_),
        weights_(4 * padded_) {
    int32_t* table = tables_.data();
    for (int64_t head = heads.begin; head < heads.end; ++head) {
      for (const Attention::Level& level : params.levels) {
        std::fill_n(table, params.points, level.width);
        std::fill_n(table + padded_, params.points, level.height);
        std::fill_n(table + 2 * padded_, params.points,
                    static_cast<int32_t>(level.first_pixel * params.heads + head));
        table += params.points;
      }
    }
  }

  void move_to(int64_t entry, int64_t query) {
    const auto place = [&](const BatchMap& batch) {
      return (batch.slice_of(entry) * params_.queries + query) * params_.query_points() + first_;
    };
    locations_ = params_.locations + 2 * place(params_.locations_batch);
    attention_ = params_.weights + place(params_.weights_batch);
    const uint32_t heads = static_cast<uint32_t>(params_.heads);
    for (int64_t point = 0; point < count_; point += kLanes) {
      const Group group = group_at(point);
      const Words line = bits_as<Words>(group.width) * heads;
      const Words corner =
          bits_as<Words>(table(2, point)) + group.y.first * line + group.x.first * heads;
      Floats rows[4], weights[4];
      JAX_CANN_UNROLL
      for (int tap = 0; tap < 4; ++tap) {
        const Words row = corner + (tap / 2 ? line : Words{}) + (tap % 2 ? heads : 0);
        rows[tap] = bits_as<Floats>(bits_as<Ints>(row) |
                                    ~(group.y.inside[tap / 2] & group.x.inside[tap % 2]));
        weights[tap] = group.weight * group.y.weights[tap / 2] * group.x.weights[tap % 2];
      }
      zip(rows);
      zip(weights);
      JAX_CANN_UNROLL
      for (int i = 0; i < 4; ++i) {
        write_as(&rows_[4 * point + i * kLanes], rows[i]);
        write_as(&weights_[4 * point + i * kLanes], weights[i]);
      }
    }
  }

  // Counted from the first of its own heads.
  RowTaps of_head(int64_t head) const {
    const int64_t taps = 4 * params_.head_points();
    return {rows_.data() + head * taps, weights_.data() + head * taps, taps};
  }

  JAX_CANN_INLINE Group group_at(int64_t point) const {
    const int64_t count = count_ - point;
    float padded[2 * kLanes];
    const float* pairs = locations_ + 2 * point;
    if (count < kLanes) {
      store(padded, load_first(pairs, 2 * count));
      store(padded + kLanes,
            2 * count > kLanes ? load_first(pairs + kLanes, 2 * count - kLanes) : Floats{});
      pairs = padded;
    }
    Floats xy[2];
    load_unzipped(pairs, xy);
    const Ints width = table(0, point), height = table(1, point);
    return {width, height, Pair(xy[0], width), Pair(xy[1], height),
            load_first(attention_ + point, count)};
  }

 private:
  JAX_CANN_INLINE Ints table(int which, int64_t point) const {
    return read_as<Ints>(&tables_[which * padded_ + point]);
  }

  const Attention& params_;
  int64_t first_;
  int64_t count_;
  int64_t padded_;
  std::vector<int32_t> tables_;  // each point's width, height and first row
  std::vector<int32_t> rows_;
  std::vector<float> weights_;
  const float* locations_ = nullptr;
  const float* attention_ = nullptr;
};

}  // namespace jax_cann::JAX_CANN_ISA::attention
