// A search of stacked clouds, in which each centre gets some points of its own cloud.
#pragma once

#include <cstdint>

#include "base/batch.h"
#include "base/clouds.h"
#include "base/workers.h"

namespace jax_cann {

struct Search {
  Counts points;  // below 2^31
  Counts rows;    // one for each centre
  int64_t samples;

  const float* xyz;
  BatchMap xyz_batch;
  const float* centres;
  BatchMap centres_batch;
  int32_t* indices;  // one slice for every entry of the batch

  // One cloud, and some of its centres.
  struct Part {
    int64_t entry;
    const float* xyz;
    int64_t points;
    const float* centres;
    int64_t rows;
    int64_t first_result;
  };

  int64_t all_rows() const { return xyz_batch.entries() * rows.total; }

  // Each part sorts its cloud, so a cloud is cut only where the threads' shares meet.
  template <class Body>
  void for_each_part(const Workers& workers, double cycles_each, const Body& body) const {
    const double cycles = all_rows() * cycles_each;
    const int64_t shares = workers.threads_for(cycles), share_rows = ceil_div(all_rows(), shares);
    workers.for_each(shares, cycles / shares, [&](int64_t share) {
      const Range own = Range{0, all_rows()}.from(share * share_rows, share_rows);
      for_each_run_of(own, rows.total, [&](int64_t entry, Range wanted) {
        for_each_cloud(points, rows, entry, wanted, [&](Range cloud, Range met) {
          body(Part{entry, xyz + 3 * (xyz_batch.slice_of(entry) * points.total + cloud.begin),
                    cloud.size(),
                    centres + 3 * (centres_batch.slice_of(entry) * rows.total + met.begin),
                    met.size(), (entry * rows.total + met.begin) * samples});
        });
      });
    });
  }
};

}  // namespace jax_cann
