#include <vector>

#include "ops/interpolate_points/params.h"
#include "rows/rows.h"

namespace jax_cann::JAX_CANN_ISA::interpolate_points {
namespace {

double cycles_per_row(const PointInterpolation& params) {
  return 20 + (params.samples + 1) * (4 + params.channels / 4.0);
}

// Calls `body(features, taps, y, weights)` for each of the `wanted` rows of an entry. `taps` lists
// its points, as -1 where they are not in its cloud and in `band`, and is padded to a multiple
// of 4.
template <class Body>
void for_each_row(const PointInterpolation& params, int64_t entry, Range wanted, Range band,
                  const Body& body) {
  const int64_t samples = params.samples, channels = params.channels;
  const auto start_in = [&](const BatchMap& batch) {
    return batch.slice_of(entry) * params.rows.total;
  };
  const int32_t* const indices = params.indices + start_in(params.indices_batch) * samples;
  float* const weights = params.weights + start_in(params.weights_batch) * samples;
  const Elements features =
      params.features + params.features_batch.slice_of(entry) * params.points.total * channels;
  std::vector<int32_t> taps(round_up(samples, 4), -1);
  with_type(params.y + start_in(params.y_batch) * channels, [&](auto* y) {
    for_each_cloud(params.points, params.rows, entry, wanted, [&](Range cloud, Range rows) {
      const Range reached = cloud.within(band);
      if (reached.size() < 0) return;
      for (int64_t row = rows.begin; row < rows.end; ++row) {
        for (int64_t i = 0; i < samples; ++i) {
          const int64_t point = cloud.begin + indices[row * samples + i];
          taps[i] =
              point >= reached.begin && point < reached.end ? static_cast<int32_t>(point) : -1;
        }
        body(features.data, taps.data(), y + row * channels, weights + row * samples);
      }
    });
  });
}

// Calls `body(table, taps, y, weights, floats)` for every row, with room for a float for each tap.
template <class Body>
void share_rows(const PointInterpolation& params, const Workers& workers, const Body& body) {
  workers.for_runs(
      params.y_batch.entries(), params.rows.total, cycles_per_row(params),
      [&](int64_t entry, Range rows) {
        std::vector<float> floats(round_up(params.samples, 4));
        for_each_row(
            params, entry, rows, {0, params.points.total},
            [&](void* features, const int32_t* taps, auto* y, float* weights) {
              body(RowTable{static_cast<decltype(y)>(features), params.channels, params.channels},
                   taps, y, weights, floats.data());
            });
      });
}

}  // namespace

void interpolation_forward(const PointInterpolation& params, const Workers& workers) {
  share_rows(params, workers,
             [&](auto table, const int32_t* taps, auto* y, const float* given, float* weights) {
               // Padding may come with any weight, such as NaN.
               for (int64_t i = 0; i < params.samples; ++i) weights[i] = taps[i] < 0 ? 0 : given[i];
               blend_rows(table, {taps, weights, params.samples}, y);
             });
}

void interpolation_grad_weights(const PointInterpolation& params, const Workers& workers) {
  share_rows(params, workers,
             [&](auto table, const int32_t* taps, auto* dy, float* gradient, float* dots) {
               dot_rows(table, taps, round_up(params.samples, 4), dy, dots);
               for (int64_t i = 0; i < params.samples; ++i) gradient[i] = dots[i];
             });
}

// A task owns a band of points, and adds the rows in order.
void interpolation_grad_features(const PointInterpolation& params, const Workers& workers) {
  const BatchMap& batch = params.features_batch;
  const int64_t points = params.points.total, channels = params.channels;
  clear_sums(static_cast<float*>(params.features.data), batch.slices() * points * channels,
             workers);
  const double cycles = batch.entries() * params.rows.total * cycles_per_row(params);
  const int64_t bands = ceil_div(workers.threads_for(cycles), batch.slices()),
                tasks = batch.slices() * bands;
  workers.for_each(tasks, 1 + cycles / tasks, [&](int64_t task) {
    const Range band = {points * (task % bands) / bands, points * (task % bands + 1) / bands};
    for (int64_t sharer = 0; sharer < batch.sharers(); ++sharer) {
      for_each_row(params, batch.entry_of(task / bands, sharer), {0, params.rows.total}, band,
                   [&](void* sums, const int32_t* taps, const auto* dy, const float* weights) {
                     add_to_rows({static_cast<float*>(sums), channels, channels},
                                 {taps, weights, params.samples}, dy);
                   });
    }
  });
}

}  // namespace jax_cann::JAX_CANN_ISA::interpolate_points
