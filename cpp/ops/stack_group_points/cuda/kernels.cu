// A few lanes move each sample's row of features in packs. Neighbouring samples are in one warp,
// so that it also touches whole sectors of y, whose channels lie a row of samples apart.
#include "cuda/clouds.h"
#include "cuda/kernels.h"
#include "cuda/spread.h"
#include "cuda/values.h"

namespace jax_cann::cuda {
namespace {

struct Grouping {
  CloudSizes points;
  CloudSizes rows;
  int64_t channels;
  Divisor samples;
  Divisor row_count;
  Elements features;
  Slices feature_slices;
  const int32_t* indices;
  Slices index_slices;
  Elements y;
  Slices y_slices;
  int64_t items;
  Spread spread;
  // Each thread takes several items, this far apart, which share its search for their clouds.
  int64_t item_step;

  Grouping(const StackGroupPoints& params, int pack)
      : points(params.points),
        rows(params.rows),
        channels(params.channels),
        samples(params.samples),
        row_count(params.rows.total),
        features(params.features),
        feature_slices(params.features_batch),
        indices(params.indices),
        index_slices(params.indices_batch),
        y(params.y),
        y_slices(params.y_batch),
        items(params.y_batch.entries() * params.rows.total * params.samples),
        spread(items, channels, pack, lanes_beside_planes(y.dtype)),
        item_step(least(items, 4 * kThreadsToFillGpu >> spread.lane_bits())) {}

  // Calls `body(in_features, in_y)` with the places of the first channel of each of the thread's
  // samples. The first is negative for an index outside its cloud.
  template <class Body>
  JAX_CANN_DEVICE void for_each_sample(int64_t thread, const Body& body) const {
    CloudFinder finder(points, rows);
    JAX_CANN_UNROLL_BY(1)
    for (int64_t item = spread.item(thread); item < items; item += item_step) {
      const auto [line, sample] = samples.split(item);
      const auto [entry, row] = row_count.split(line);
      const int32_t index =
          read(indices + (index_slices.of(entry) * rows.total + row) * samples.value() + sample);
      const Range cloud = finder.points_of(entry, row);
      const int64_t source =
          index >= 0 && index < cloud.size()
              ? (feature_slices.of(entry) * points.total + cloud.begin + index) * channels
              : -1;
      const int64_t target =
          (y_slices.of(entry) * rows.total + row) * channels * samples.value() + sample;
      body(source, target);
    }
  }

  template <class Kernel>
  void launch(const Stream& stream) const {
    for_each_thread(stream, Kernel{*this}, item_step << spread.lane_bits(), spread.parts());
  }
};

// Copies bits, so that a NaN keeps its own.
template <class Bits, int kPack>
struct Gather {
  Grouping call;

  JAX_CANN_DEVICE void operator()(int64_t thread, int part) const {
    using Row = Pack<Bits, kPack>;
    const Bits* const features = static_cast<const Bits*>(call.features.data);
    Bits* const y = static_cast<Bits*>(call.y.data);
    const int64_t stride = call.samples.value();
    call.for_each_sample(thread, [&](int64_t in_features, int64_t in_y) {
      call.spread.for_each_pack<least(8 / kPack, 4)>(
          thread, part,
          [&](int c) {
            return in_features < 0 ? Row{}
                                   : read(reinterpret_cast<const Row*>(features + in_features + c));
          },
          [&](int c, const Row& row) {
            JAX_CANN_UNROLL_ALL
            for (int i = 0; i < kPack; ++i) y[in_y + (c + i) * stride] = row.at[i];
          });
    });
  }
};

template <int kPack>
struct Scatter {
  Grouping call;

  JAX_CANN_DEVICE void operator()(int64_t thread, int part) const {
    float* const sums = static_cast<float*>(call.features.data);
    const int64_t stride = call.samples.value();
    call.for_each_sample(thread, [&](int64_t in_features, int64_t in_y) {
      if (in_features < 0) return;
      call.spread.for_each_pack<least(8 / kPack, 4)>(
          thread, part,
          [&](int c) { return load_apart<AnyFloat, kPack>(call.y, in_y + c * stride, stride); },
          [&](int c, const Pack<float, kPack>& dy) {
            add_atomically(sums + in_features + c, widen(dy));
          });
    });
  }
};

template <class Bits>
void gather(const StackGroupPoints& params, const Stream& stream) {
  constexpr int kPack = kPackBytes / sizeof(Bits);
  has_packs(params.features, params.channels, kPack)
      ? Grouping(params, kPack).launch<Gather<Bits, kPack>>(stream)
      : Grouping(params, 1).launch<Gather<Bits, 1>>(stream);
}

}  // namespace

void stack_group_points_forward(const StackGroupPoints& params, const Stream& stream) {
  size_of(params.y.dtype) == 4 ? gather<uint32_t>(params, stream)
                               : gather<uint16_t>(params, stream);
}

void stack_group_points_grad(const StackGroupPoints& params, const Stream& stream) {
  start_sums(stream, params.features,
             params.features_batch.slices() * params.points.total * params.channels);
  has_packs(params.features, params.channels, 4) && has_packs(params.y, params.channels, 4) &&
          has_vector_atomics()
      ? Grouping(params, 4).launch<Scatter<4>>(stream)
      : Grouping(params, 1).launch<Scatter<1>>(stream);
}

}  // namespace jax_cann::cuda
