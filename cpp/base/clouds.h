// Point clouds of different sizes, stacked end to end, and rows that each belong to one of them.
#pragma once

#include <cstdint>

#include "base/batch.h"
#include "base/integers.h"

namespace jax_cann {

// How many of `total` items each cloud has. A negative count acts as 0.
struct Counts {
  int64_t total;
  int64_t clouds;
  const int32_t* data;
  BatchMap batch;

  // The items of `cloud`, given those of the cloud before it.
  Range after(Range before, int64_t entry, int64_t cloud) const {
    return Range{0, total}.from(before.end, most(data[batch.slice_of(entry) * clouds + cloud], 0));
  }
};

// Calls `body(points, rows)` for each cloud of a batch entry, with its points and those of its
// rows that are `wanted`. Rows past their counts go to the last cloud, so every row is in one.
template <class Body>
void for_each_cloud(const Counts& point_counts, const Counts& row_counts, int64_t entry,
                    Range wanted, Body body) {
  if (point_counts.clouds == 0) return body(Range{0, 0}, wanted);
  Range points = {0, 0}, rows = {0, 0};
  for (int64_t cloud = 0; cloud < point_counts.clouds && rows.end < wanted.end; ++cloud) {
    points = point_counts.after(points, entry, cloud);
    rows = row_counts.after(rows, entry, cloud);
    if (cloud == point_counts.clouds - 1) rows.end = row_counts.total;
    if (rows.within(wanted).size() > 0) body(points, rows.within(wanted));
  }
}

}  // namespace jax_cann
