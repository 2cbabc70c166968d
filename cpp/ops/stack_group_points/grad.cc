// The gradient in the features.
#include "base/memory.h"
#include "ops/stack_group_points/indices.h"
#include "simd/tiles.h"

namespace jax_cann::JAX_CANN_ISA {
namespace {

// `sums` has `stride` floats for each point of the band, then kLanes spare rows for the samples
// that miss it.
template <class T>
void add_rows(const StackGroupPoints& params, const T* dy, const int32_t* indices, Range rows,
              Range cloud, const Region& part, float* sums, int64_t stride) {
  using Quad = Vector<float, 4>;
  const int64_t samples = params.samples, channels = part.channels.size();
  const int64_t row_floats = params.channels * samples;
  const T* const dy_end = dy + params.rows.total * row_floats;
  const auto band_size = static_cast<int32_t>(part.points.size());
  for (int64_t m = rows.begin; m < rows.end; ++m) {
    const T* upstream = dy + m * row_floats + part.channels.begin * samples;
    prefetch(indices, m * samples + kStreamAhead);
    prefetch_run(upstream, ceil_div(2 * kStreamAhead, row_floats) * row_floats,
                 least(channels * samples, 4 * kStreamAhead));
    for (int64_t s = 0; s < samples; s += kLanes) {
      const Ints index = load_indices(indices + m * samples + s, samples - s,
                                      (params.rows.total - m) * samples - s);
      const Mask valid = is_below(index, static_cast<int32_t>(cloud.size()));
      const Ints local = (index & valid) + static_cast<int32_t>(cloud.begin - part.points.begin);
      const Mask in_band = valid & is_below(local, band_size);
      if (sign_bits(in_band) == 0) continue;
      uint32_t slots[kLanes];
      write_as(slots,
               (in_band ? local : lane_numbers() + band_size) * static_cast<int32_t>(stride));
      for (int64_t c = 0; c < channels; c += 4) {
        Floats values[4];
        JAX_CANN_UNROLL
        for (int k = 0; k < 4; ++k) {
          // Lanes past the row go to the spare rows.
          const T* const first = upstream + least(c + k, channels - 1) * samples + s;
          values[k] = load_first(first, dy_end - first);
        }
        Quad quads[kLanes];
        scatter_quads(values, [&](int lane) JAX_CANN_INLINE_LAMBDA { return &quads[lane]; });
        JAX_CANN_UNROLL
        for (int lane = 0; lane < kLanes; ++lane) {
          float* sum = sums + slots[lane] + c;
          write_as(sum, read_as<Quad>(sum) + quads[lane]);
        }
      }
    }
  }
}

// Each such row of dy goes to one point, so it is read whole, by that point's band alone.
bool has_wide_single_rows(const StackGroupPoints& params) {
  return params.samples == 1 && params.channels >= 64;
}

// The same where each lane is a channel. Lanes past the block add 0 to the next points' sums.
template <int kSamples, class T>
void add_few_samples(const StackGroupPoints& params, const T* dy, const int32_t* indices,
                     Range rows, Range cloud, const Region& part, float* sums, int64_t stride) {
  const int64_t channels = part.channels.size(), row_floats = params.channels * kSamples;
  const T* const dy_end = dy + params.rows.total * row_floats;
  const Range reached = cloud.within(part.points);
  const bool is_wide = has_wide_single_rows(params);
  const float* const spare_rows = sums + stride * part.points.size();
  const int64_t ahead =
      is_wide ? kStreamAhead / 2 : most(ceil_div(2 * kStreamAhead, row_floats), 8) * row_floats;
  for (int64_t m = rows.begin; m < rows.end; ++m) {
    float* targets[kSamples];
    JAX_CANN_UNROLL
    for (int s = 0; s < kSamples; ++s) {
      const uint64_t place = cloud.begin + indices[m * kSamples + s] - reached.begin;
      const bool is_reached = place < static_cast<uint64_t>(reached.size());
      targets[s] = sums + stride * (is_reached ? place + reached.begin - part.points.begin
                                               : part.points.size() + (m & 3));
    }
    if (kSamples == 1 && is_wide && targets[0] >= spare_rows) continue;
    const T* upstream = dy + m * row_floats + part.channels.begin * kSamples;
    for (int64_t c = 0; c < channels; c += kLanes, upstream += kLanes * kSamples) {
      prefetch_run(upstream, ahead, kLanes * kSamples);
      Floats tuples[kSamples], values[kSamples];
      const int64_t room = dy_end - upstream;
      JAX_CANN_UNROLL
      for (int k = 0; k < kSamples; ++k)
        tuples[k] =
            room > k * kLanes ? load_first(upstream + k * kLanes, room - k * kLanes) : Floats{};
      if constexpr (kSamples == 1) {
        values[0] = tuples[0];
      } else {
        load_unzipped(reinterpret_cast<const float*>(tuples), values);
      }
      const Mask is_channel = lane_numbers() < static_cast<int32_t>(channels - c);
      JAX_CANN_UNROLL
      for (int s = 0; s < kSamples; ++s)
        store(targets[s] + c, load(targets[s] + c) + keep_where(is_channel, values[s]));
    }
  }
}

template <class T>
auto adder_for(const StackGroupPoints& params, const T*) {
  return with_few_samples(params.samples, [](auto samples) {
    if constexpr (samples > 0) {
      return add_few_samples<samples, T>;
    } else {
      return add_rows<T>;
    }
  });
}

struct Cut {
  int64_t block;  // channels, and floats for each point of the sums
  int64_t band;   // points
};

// Into at least `wanted` tasks, if there is so much.
Cut choose_cut(const StackGroupPoints& params, int64_t wanted) {
  constexpr int64_t kCachedBandFloats = 64 << 10, kLargestBandFloats = 4 << 20;
  const int64_t channels = params.channels, points = params.points.total;
  const auto cut_into = [&](int64_t block, int64_t bands) {
    return Cut{block, least(ceil_div(points, bands), kLargestBandFloats / block)};
  };
  if (has_wide_single_rows(params)) {
    const int64_t block = least(round_up(channels, 4), 1024);
    // Each band scans every index of its clouds, which bounds their useful number.
    return cut_into(block,
                    most(wanted, least(ceil_div(points * block, kCachedBandFloats), block / 16)));
  }
  // Blocks of channels read apart in dy, while bands may read the same rows. So blocks come first.
  const int64_t block = least(round_up(ceil_div(channels, wanted), 4), 32);
  return cut_into(block, ceil_div(wanted, ceil_div(channels, block)));
}

}  // namespace

// One task owns a block of channels in a band of points, and adds their samples in order.
void stack_group_points_grad(const StackGroupPoints& params, const Workers& workers) {
  const int64_t channels = params.channels, points = params.points.total;
  const int64_t slices = params.features_batch.slices();
  const int64_t dy_size = params.rows.total * channels * params.samples;
  const double cycles = 1.0 * params.y_batch.entries() * dy_size + 0.5 * slices * points * channels;
  const int threads = workers.threads_for(cycles);

  const Cut cut = choose_cut(params, ceil_div(threads, slices));
  const int64_t stride = cut.block, band_size = cut.band;
  const int64_t blocks = ceil_div(channels, stride);
  const int64_t bands = ceil_div(points, band_size), tasks = slices * bands * blocks;

  workers.for_each(tasks, cycles / tasks, [&](int64_t task) {
    const int64_t slice = task / blocks / bands;
    const Region part = {Range{0, channels}.from(task % blocks * stride, stride),
                         Range{0, points}.from(task / blocks % bands * band_size, band_size)};
    const int64_t bytes = ((part.points.size() + kLanes) * stride + kTileSlack) * sizeof(float);
    const Scratch sums(bytes);
    std::memset(sums.as<float>(), 0, bytes);
    for (int64_t sharer = 0; dy_size > 0 && sharer < params.features_batch.sharers(); ++sharer) {
      const int64_t entry = params.features_batch.entry_of(slice, sharer);
      for_each_cloud(
          params.points, params.rows, entry, {0, params.rows.total}, [&](Range cloud, Range rows) {
            if (cloud.end <= part.points.begin || cloud.begin >= part.points.end) return;
            with_type(params.y + params.y_batch.slice_of(entry) * dy_size, [&](const auto* dy) {
              adder_for(params, dy)(params, dy, indices_of(params, entry), rows, cloud, part,
                                    sums.as<float>(), stride);
            });
          });
    }
    write_rows(image_of(params.features, slice, channels, points, true), part, sums.as<float>(),
               stride);
  });
}

}  // namespace jax_cann::JAX_CANN_ISA
