#include <algorithm>
#include <cfloat>
#include <cmath>
#include <vector>

#include "halves.h"
#include "reference.h"

namespace jax_cann::reference {
namespace {

// Cloud b has the items from bounds[b] up to bounds[b + 1].
std::vector<int64_t> bounds_of(const Counts& counts, int64_t entry) {
  std::vector<int64_t> bounds = {0};
  for (int64_t cloud = 0; cloud < counts.clouds; ++cloud) {
    const int64_t count = counts.data[slice_of(counts.batch, entry) * counts.clouds + cloud];
    bounds.push_back(std::min(bounds.back() + std::max<int64_t>(count, 0), counts.total));
  }
  return bounds;
}

// Calls `body(entry, row, first_point, point_count)`.
template <class Body>
void for_each_row(const Counts& points, const Counts& rows, Body body) {
  for (int64_t entry = 0; entry < rows.batch.entries(); ++entry) {
    const std::vector<int64_t> own = bounds_of(points, entry), ends = bounds_of(rows, entry);
    for (int64_t row = 0, cloud = 0; row < rows.total; ++row) {
      while (cloud + 1 < rows.clouds && row >= ends[cloud + 1]) ++cloud;
      body(entry, row, own[cloud], rows.clouds == 0 ? 0 : own[cloud + 1] - own[cloud]);
    }
  }
}

// Calls `body(in_features, in_y)` for each element of y. The first is -1 outside the cloud.
template <class Body>
void for_each_grouped(const StackGroupPoints& call, Body body) {
  for_each_row(
      call.points, call.rows, [&](int64_t entry, int64_t row, int64_t first, int64_t count) {
        const int64_t cloud = slice_of(call.features_batch, entry) * call.points.total + first;
        const int64_t in_y = slice_of(call.y_batch, entry) * call.rows.total + row;
        const int32_t* indices =
            call.indices +
            (slice_of(call.indices_batch, entry) * call.rows.total + row) * call.samples;
        for (int64_t s = 0; s < call.samples; ++s) {
          const bool is_inside = indices[s] >= 0 && indices[s] < count;
          for (int64_t c = 0; c < call.channels; ++c)
            body(is_inside ? (cloud + indices[s]) * call.channels + c : -1,
                 (in_y * call.channels + c) * call.samples + s);
        }
      });
}

// Denormals count as zero.
float square(float a) { return a * a < FLT_MIN ? 0 : a * a; }

float squared_distance(const float* a, const float* b) {
  float sum = 0;
  for (int i = 0; i < 3; ++i) sum += square(a[i] - b[i]);
  return sum;
}

}  // namespace

void knn(const Knn& call) {
  for_each_row(
      call.points, call.rows, [&](int64_t entry, int64_t row, int64_t first, int64_t count) {
        const float* cloud =
            call.xyz + 3 * (slice_of(call.xyz_batch, entry) * call.points.total + first);
        const float* centre =
            call.centres + 3 * (slice_of(call.centres_batch, entry) * call.rows.total + row);
        std::vector<std::pair<float, int32_t>> found(call.samples, {INFINITY, -1});
        for (int32_t i = 0; i < count; ++i) {
          if (const float squared = squared_distance(cloud + 3 * i, centre); squared < INFINITY)
            found.push_back({squared, i});
        }
        std::partial_sort(found.begin(), found.begin() + call.samples, found.end());
        for (int64_t s = 0, start = (entry * call.rows.total + row) * call.samples;
             s < call.samples; ++s) {
          call.distances[start + s] = std::sqrt(found[s].first);
          call.indices[start + s] = found[s].second;
        }
      });
}

template <int kDirection>
void interpolation(const PointInterpolation& call) {
  const int64_t rows = call.rows.total, channels = call.channels;
  std::vector<double> sums(kDirection == 0 ? call.y_batch.slices() * rows * channels
                           : kDirection == 1
                               ? call.features_batch.slices() * call.points.total * channels
                               : call.weights_batch.slices() * rows * call.samples);
  for_each_row(
      call.points, call.rows, [&](int64_t entry, int64_t row, int64_t first, int64_t count) {
        const auto in = [&](const BatchMap& batch) { return slice_of(batch, entry) * rows + row; };
        for (int64_t s = 0; s < call.samples; ++s) {
          const int64_t index = call.indices[in(call.indices_batch) * call.samples + s],
                        weight = in(call.weights_batch) * call.samples + s;
          for (int64_t c = 0; index >= 0 && index < count && c < channels; ++c) {
            const int64_t feature = (slice_of(call.features_batch, entry) * call.points.total +
                                     first + index) *
                                        channels +
                                    c,
                          y = in(call.y_batch) * channels + c;
            if (kDirection == 0)
              sums[y] += call.weights[weight] * halves::value_at(call.features, feature);
            if (kDirection == 1)
              sums[feature] += call.weights[weight] * halves::value_at(call.y, y);
            if (kDirection == 2)
              sums[weight] +=
                  halves::value_at(call.features, feature) * halves::value_at(call.y, y);
          }
        }
      });
  write_sums(kDirection == 0   ? call.y
             : kDirection == 1 ? call.features
                               : Elements{call.weights, DType::kFloat32},
             sums);
}
template void interpolation<0>(const PointInterpolation&);
template void interpolation<1>(const PointInterpolation&);
template void interpolation<2>(const PointInterpolation&);

void stack_group_points_forward(const StackGroupPoints& call) {
  for_each_grouped(call, [&](int64_t source, int64_t target) {
    halves::set_value(call.y, target, source < 0 ? 0 : halves::value_at(call.features, source));
  });
}

void stack_group_points_grad(const StackGroupPoints& call) {
  std::vector<double> sums(call.features_batch.slices() * call.points.total * call.channels);
  for_each_grouped(call, [&](int64_t source, int64_t target) {
    if (source >= 0) sums[source] += halves::value_at(call.y, target);
  });
  for (size_t i = 0; i < sums.size(); ++i) halves::set_value(call.features, i, sums[i]);
}

void ball_query(const BallQuery& call) {
  for_each_row(
      call.points, call.rows, [&](int64_t entry, int64_t row, int64_t first, int64_t count) {
        const float* xyz =
            call.xyz + 3 * (slice_of(call.xyz_batch, entry) * call.points.total + first);
        const float* centre =
            call.centres + 3 * (slice_of(call.centres_batch, entry) * call.rows.total + row);
        const float radius = call.radius[slice_of(call.radius_batch, entry)];
        int32_t* const found = call.indices + (entry * call.rows.total + row) * call.samples;
        int64_t filled = 0;
        for (int32_t i = 0; radius > 0 && i < count && filled < call.samples; ++i) {
          if (squared_distance(xyz + 3 * i, centre) < square(radius)) found[filled++] = i;
        }
        std::fill(found + filled, found + call.samples, filled == 0 ? -1 : found[0]);
      });
}

void furthest_points(const FurthestPoints& call) {
  int32_t* picked = call.indices;
  for (int64_t entry = 0; entry < call.xyz_batch.entries(); ++entry) {
    const std::vector<int64_t> bounds = bounds_of(call.points, entry);
    for (int64_t cloud = 0; cloud < call.points.clouds; ++cloud) {
      const float* xyz =
          call.xyz + 3 * (slice_of(call.xyz_batch, entry) * call.points.total + bounds[cloud]);
      std::vector<float> gaps(bounds[cloud + 1] - bounds[cloud], INFINITY);
      for (size_t i = 0; i < 3 * gaps.size(); ++i)
        gaps[i / 3] = std::isfinite(xyz[i]) ? gaps[i / 3] : -1;
      for (int64_t pick = 0; pick < call.picks; ++pick, ++picked) {
        const auto widest = std::max_element(gaps.begin(), gaps.end());
        *picked =
            widest == gaps.end() || *widest < 0 ? -1 : static_cast<int32_t>(widest - gaps.begin());
        if (*picked < 0) continue;
        *widest = -1;
        for (size_t i = 0; i < gaps.size(); ++i)
          gaps[i] = std::fmin(gaps[i], squared_distance(xyz + 3 * i, xyz + 3 * *picked));
      }
    }
  }
}

}  // namespace jax_cann::reference
