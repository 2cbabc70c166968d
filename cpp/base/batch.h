// Leading batch axes, along which an operand may be shared instead of copied.
#pragma once

#include <cstdint>

#include "base/shape.h"

namespace jax_cann {

// Maps the entries of a whole batch to the slices of one array. On each axis the array's size
// divides the batch's, and a slice serves that many consecutive entries. Size 1 is ordinary
// broadcasting; other divisors give each device its own copy of a shared operand.
class BatchMap {
 public:
  BatchMap(ShapeView batch, ShapeView own) : entries_(product(batch)), slices_(product(own)) {
    if (slices_ == entries_) return;
    batch_ = batch.copy();
    own_ = own.copy();
  }

  int64_t entries() const { return entries_; }
  int64_t slices() const { return slices_; }
  // How many entries share each slice.
  int64_t sharers() const { return slices_ == 0 ? 0 : entries_ / slices_; }

  int64_t slice_of(int64_t entry) const {
    return slices_ == entries_ ? entry : shared_slice_of(entry);
  }
  // Increases with `sharer`, which fixes the order of sums over a slice's entries.
  int64_t entry_of(int64_t slice, int64_t sharer) const {
    return slices_ == entries_ ? slice : shared_entry_of(slice, sharer);
  }

  // Consecutive entries whose slices lie `step` apart.
  struct Stretch {
    int64_t slice;
    int64_t step;
    int64_t entries;
  };
  Stretch stretch_from(int64_t entry) const {
    return slices_ == entries_ ? Stretch{entry, 1, entries_ - entry} : shared_stretch_from(entry);
  }

  // The sizes of the batch's axes and of the array's. Both are empty unless slices are shared.
  const Shape& batch() const { return batch_; }
  const Shape& own() const { return own_; }

  // With one more axis at the end of the batch, along which the array has `own` slices.
  BatchMap with_axis(int64_t size, int64_t own) const;

 private:
  int64_t shared_slice_of(int64_t entry) const;
  int64_t shared_entry_of(int64_t slice, int64_t sharer) const;
  Stretch shared_stretch_from(int64_t entry) const;

  // Kept only where slices are shared.
  Shape batch_;
  Shape own_;
  int64_t entries_;
  int64_t slices_;
};

}  // namespace jax_cann
