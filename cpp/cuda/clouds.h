// Stacked point clouds, by the rules of base/clouds.h.
#pragma once

#include "base/clouds.h"
#include "cuda/indices.h"
#include "neighbours/search.h"

namespace jax_cann::cuda {

struct CloudSizes {
  int64_t total;
  int64_t clouds;
  const int32_t* counts;
  Slices slices;

  CloudSizes(const Counts& given)
      : total(given.total), clouds(given.clouds), counts(given.data), slices(given.batch) {}

  JAX_CANN_DEVICE const int32_t* of(int64_t entry) const {
    return counts + slices.of(entry) * clouds;
  }
  JAX_CANN_DEVICE Range after(Range before, const int32_t* count) const {
    return Range{0, total}.from(before.end, most(read(count), 0));
  }
};

// Finds the cloud of each row that a thread meets. Rows must come in order, so that it passes each
// count once.
class CloudFinder {
 public:
  JAX_CANN_DEVICE CloudFinder(const CloudSizes& points, const CloudSizes& rows)
      : points_(points), rows_(rows) {}

  JAX_CANN_DEVICE Range points_of(int64_t entry, int64_t row) {
    if (entry != entry_) {
      entry_ = entry;
      passed_ = 0;
      own_points_ = own_rows_ = {0, 0};
    }
    if (row >= own_rows_.end) {
      const int32_t *point_counts = points_.of(entry), *row_counts = rows_.of(entry);
      JAX_CANN_UNROLL_BY(1)
      for (; row >= own_rows_.end && passed_ < points_.clouds; ++passed_) {
        own_points_ = points_.after(own_points_, point_counts + passed_);
        own_rows_ = rows_.after(own_rows_, row_counts + passed_);
      }
    }
    return own_points_;
  }

 private:
  const CloudSizes& points_;
  const CloudSizes& rows_;
  int64_t entry_ = -1;
  int64_t passed_ = 0;
  Range own_points_ = {0, 0};
  Range own_rows_ = {0, 0};
};

struct Xyz {
  float x, y, z;
};

JAX_CANN_DEVICE Xyz read_xyz(const float* points, int64_t index) {
  const float* point = points + 3 * index;
  return {read(point), read(point + 1), read(point + 2)};
}

// Unfused and in this order, as in pure JAX.
JAX_CANN_DEVICE float squared_distance(Xyz a, Xyz b) {
  const float dx = a.x - b.x, dy = a.y - b.y, dz = a.z - b.z;
  return (dx * dx + dy * dy) + dz * dz;
}

// A Search that can be a kernel's parameter.
class Centres {
 public:
  struct Centre {
    int64_t entry;
    Xyz at;
    const float* cloud;
    // Unsigned, since a step may pass 2^31.
    uint32_t size;
  };

  Centres(const Search& search)
      : points_(search.points),
        rows_(search.rows),
        row_count_(search.rows.total),
        xyz_(search.xyz),
        xyz_slices_(search.xyz_batch),
        centres_(search.centres),
        centre_slices_(search.centres_batch) {}

  // They are numbered through the whole batch.
  JAX_CANN_DEVICE Centre operator[](int64_t number) const {
    const auto [entry, row] = row_count_.split(number);
    const Range cloud = CloudFinder(points_, rows_).points_of(entry, row);
    return {entry, read_xyz(centres_, centre_slices_.of(entry) * rows_.total + row),
            xyz_ + 3 * (xyz_slices_.of(entry) * points_.total + cloud.begin),
            static_cast<uint32_t>(cloud.size())};
  }

 private:
  CloudSizes points_;
  CloudSizes rows_;
  Divisor row_count_;
  const float* xyz_;
  Slices xyz_slices_;
  const float* centres_;
  Slices centre_slices_;
};

}  // namespace jax_cann::cuda
