#include "base/batch.h"

#include <cstddef>

namespace jax_cann {

int64_t product(const Shape& shape) {
  // Unsigned, because the other axes of an empty array may overflow before the zero is met.
  uint64_t count = 1;
  for (int64_t size : shape) count *= static_cast<uint64_t>(size);
  return static_cast<int64_t>(count);
}

BatchMap::BatchMap(const Shape& batch, const Shape& own)
    : entries_(product(batch)), slices_(product(own)) {
  if (slices_ == entries_) return;
  batch_ = batch;
  own_ = own;
}

int64_t BatchMap::shared_slice_of(int64_t entry) const {
  int64_t slice = 0, stride = 1;
  for (size_t axis = batch_.size(); axis-- > 0;) {
    slice += entry % batch_[axis] / (batch_[axis] / own_[axis]) * stride;
    entry /= batch_[axis];
    stride *= own_[axis];
  }
  return slice;
}

int64_t BatchMap::shared_entry_of(int64_t slice, int64_t sharer) const {
  int64_t entry = 0, stride = 1;
  for (size_t axis = batch_.size(); axis-- > 0;) {
    const int64_t run = batch_[axis] / own_[axis];
    entry += (slice % own_[axis] * run + sharer % run) * stride;
    slice /= own_[axis];
    sharer /= run;
    stride *= batch_[axis];
  }
  return entry;
}

}  // namespace jax_cann
