#include "base/batch.h"

#include <cstddef>

namespace jax_cann {

BatchMap BatchMap::with_axis(int64_t size, int64_t own) const {
  Shape whole = slices_ == entries_ ? Shape{entries_} : batch_;
  Shape part = slices_ == entries_ ? whole : own_;
  whole.push_back(size);
  part.push_back(own);
  return BatchMap(whole, part);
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

BatchMap::Stretch BatchMap::shared_stretch_from(int64_t entry) const {
  // Some axis is shared, and so longer than 1.
  size_t axis = batch_.size() - 1;
  while (batch_[axis] == 1) --axis;
  const int64_t run = batch_[axis] / own_[axis];
  const int64_t length = run > 1 ? run : batch_[axis];
  return {shared_slice_of(entry), run > 1 ? 0 : 1, length - entry % length};
}

}  // namespace jax_cann
