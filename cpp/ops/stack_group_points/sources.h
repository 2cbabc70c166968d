// Where the forward pass reads each sample.
#pragma once

#include "base/memory.h"
#include "ops/stack_group_points/sheets.h"

namespace jax_cann::JAX_CANN_ISA::stack_group_points {

// Whole vectors may be read from every source. An index out of range gets a point of zeros, and a
// point too near the end of the features gets a padded copy.
template <class T>
class Sources {
 public:
  explicit Sources(const StackGroupPoints& params)
      : features_(static_cast<const T*>(params.features.data)),
        channels_(params.channels),
        points_(params.features_batch.slices() * params.points.total),
        cramped_(channels_ % kLanes == 0 ? 0 : least((kLanes - 1) / channels_ + 1, points_)),
        padded_((cramped_ * channels_ + round_up(channels_, kLanes)) * sizeof(T)) {
    T* const copy = padded_.as<T>();
    std::copy_n(features_ + (points_ - cramped_) * channels_, cramped_ * channels_, copy);
    std::fill_n(copy + cramped_ * channels_, round_up(channels_, kLanes), T{});
  }

  // For `for_each_sheet`. `cloud` counts the points of the whole batch.
  auto locator(Range cloud) const {
    const int64_t bytes = channels_ * sizeof(T), roomy = points_ - cramped_ - cloud.begin;
    const Longs in_place = address_of(features_ + cloud.begin * channels_);
    const Longs in_copy = address_of(padded_.as<T>()) - static_cast<uint64_t>(roomy * bytes);
    const Longs zeros = address_of(padded_.as<T>() + cramped_ * channels_);
    return [=](Longs index) JAX_CANN_INLINE_LAMBDA {
      const Longs point = (is_within(index, roomy) ? in_place : in_copy) + offset_of(index, bytes);
      return is_within(index, cloud.size()) ? point : zeros;
    };
  }

 private:
  const T* features_;
  int64_t channels_;
  int64_t points_;
  int64_t cramped_;
  Scratch padded_;
};

}  // namespace jax_cann::JAX_CANN_ISA::stack_group_points
