#include "base/memory.h"
#include "ops/stack_group_points/params.h"
#include "simd/shuffle.h"
#include "simd/tiles.h"

namespace jax_cann::JAX_CANN_ISA {
namespace {

const int32_t* indices_of(const StackGroupPoints& params, int64_t entry) {
  return params.indices + params.indices_batch.slice_of(entry) * params.rows.total * params.samples;
}

// Lanes past `count` hold -1, which is out of range.
JAX_CANN_INLINE Ints load_indices(const int32_t* indices, int64_t count) {
  if (count >= kLanes) return read_as<Ints>(indices);
  Ints index;
  read_first(indices, count, index);
  return index | (lane_numbers() >= static_cast<int32_t>(count));
}

// Each lane is a sample. Up to four channels are fetched together and transposed in registers.
// kChannels is their number, or 0 for four or more.
template <int kChannels, class T>
void group_rows(const StackGroupPoints& params, const T* cloud, int32_t size,
                const int32_t* indices, Range rows, T* out, bool is_staged) {
  constexpr int kWidth = kChannels > 0 ? kChannels : 4;
  const int64_t channels = kChannels > 0 ? kChannels : params.channels, samples = params.samples;
  for (int64_t m = rows.begin; m < rows.end; ++m, out += channels * samples) {
    const int32_t* row = indices + m * samples;
    if (channels * sizeof(T) >= 32 && m + 1 < params.rows.total) {
      for (int64_t s = 0; s < samples; ++s) {
        prefetch_run(cloud, row[samples + s] * channels, least(channels, 64));
      }
    }
    prefetch(row, kStreamAhead);
    if (!is_staged)
      prefetch_run(out, 2 * kStreamAhead, least(channels * samples, 4 * kStreamAhead));
    for (int64_t s = 0; s < samples; s += kLanes) {
      const Ints index = load_indices(row + s, samples - s);
      const Mask valid = is_below(index, size);
      uint32_t points[kLanes];
      write_as(points, index & valid);
      asm("" : "+m"(points));  // Loads are cheaper than moves out of the vector.
      const T* sources[kLanes];
      JAX_CANN_UNROLL
      for (int lane = 0; lane < kLanes; ++lane) sources[lane] = cloud + points[lane] * channels;
      for (int64_t next = 0; next < channels; next += kWidth) {
        const int64_t c = least(next, channels - kWidth);
        const auto from = [&](int64_t channel) JAX_CANN_INLINE_LAMBDA {
          return [&, channel](int lane) JAX_CANN_INLINE_LAMBDA { return sources[lane] + channel; };
        };
        Floats values[4];
        if constexpr (kWidth != 3) {
          gather<kWidth>(from(c), values);
        } else if (all((index & valid) < size - 1)) {
          // The fourth element belongs to the next point.
          gather<4>(from(0), values);
        } else {
          gather<2>(from(0), values);
          gather<1>(from(2), values + 2);
        }
        JAX_CANN_UNROLL
        for (int k = 0; k < kWidth; ++k) {
          store_first(out + (c + k) * samples + s, keep_where(valid, values[k]), samples - s);
        }
      }
    }
  }
}

// `sums` has `stride` floats for each point of the band, then kLanes spare rows for the samples
// that miss it.
template <class T>
void add_rows(const StackGroupPoints& params, const T* dy, const int32_t* indices, Range rows,
              Range cloud, const Region& part, float* sums, int64_t stride) {
  using Quad = Vector<float, 4>;
  const int64_t samples = params.samples, channels = part.channels.size();
  const int64_t row_floats = params.channels * samples;
  const auto band_size = static_cast<int32_t>(part.points.size());
  for (int64_t m = rows.begin; m < rows.end; ++m) {
    const T* upstream = dy + m * row_floats + part.channels.begin * samples;
    prefetch(indices, m * samples + kStreamAhead);
    prefetch_run(upstream, ceil_div(2 * kStreamAhead, row_floats) * row_floats,
                 least(channels * samples, 4 * kStreamAhead));
    for (int64_t s = 0; s < samples; s += kLanes) {
      const Ints index = load_indices(indices + m * samples + s, samples - s);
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
          values[k] = load_first(upstream + least(c + k, channels - 1) * samples + s, samples - s);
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

}  // namespace

void stack_group_points_forward(const StackGroupPoints& params, const Workers& workers) {
  // A large result passes through a stage, a burst of whole rows at a time, and skips the caches.
  constexpr int64_t kStageBytes = 32 << 10, kLeastBurstBytes = 4 << 10;
  const int64_t channels = params.channels, row_size = channels * params.samples;
  with_type(params.y, [&](auto* all_y) {
    using T = std::decay_t<decltype(*all_y)>;
    const int64_t row_bytes = row_size * sizeof(T);
    const bool streams =
        row_bytes <= kStageBytes &&
        is_worth_streaming(params.y_batch.entries() * params.rows.total * row_bytes);
    const auto group = channels >= 4   ? group_rows<0, T>
                       : channels == 3 ? group_rows<3, T>
                       : channels == 2 ? group_rows<2, T>
                                       : group_rows<1, T>;
    workers.for_runs(
        params.y_batch.entries(), params.rows.total, 20 + row_size, [&](int64_t entry, Range run) {
          const T* features =
              static_cast<const T*>(params.features.data) +
              params.features_batch.slice_of(entry) * params.points.total * channels;
          T* y = all_y + entry * params.rows.total * row_size;
          for_each_cloud(params.points, params.rows, entry, run, [&](Range cloud, Range rows) {
            if (cloud.size() == 0) {
              std::memset(y + rows.begin * row_size, 0, rows.size() * row_bytes);
              return;
            }
            alignas(kCacheLine) T stage[kStageBytes / sizeof(T)];
            for_each_piece(rows, streams ? ceil_div(kLeastBurstBytes, row_bytes) : rows.size(),
                           [&](Range burst) {
                             T* const out = y + burst.begin * row_size;
                             group(params, features + cloud.begin * channels,
                                   static_cast<int32_t>(cloud.size()), indices_of(params, entry),
                                   burst, streams ? stage : out, streams);
                             if (streams) stream_bytes(out, stage, burst.size() * row_bytes);
                           });
          });
        });
  });
}

// One task owns a block of channels in a band of points, and adds their samples in order.
void stack_group_points_grad(const StackGroupPoints& params, const Workers& workers) {
  constexpr int64_t kLargestBandFloats = 4 << 20;
  const int64_t channels = params.channels, points = params.points.total;
  const int64_t slices = params.features_batch.slices();
  const int64_t dy_size = params.rows.total * channels * params.samples;
  const double cycles = 1.0 * params.y_batch.entries() * dy_size + 0.5 * slices * points * channels;
  const int threads = workers.threads_for(cycles);

  // Blocks of channels read apart in dy, while bands may read the same rows. So blocks come first.
  const int64_t wanted = ceil_div(threads, slices);
  const int64_t stride = least(round_up(ceil_div(channels, wanted), 4), 32);
  const int64_t blocks = ceil_div(channels, stride);
  const int64_t band_size =
      least(ceil_div(points, ceil_div(wanted, blocks)), kLargestBandFloats / stride);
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
              add_rows(params, dy, indices_of(params, entry), rows, cloud, part, sums.as<float>(),
                       stride);
            });
          });
    }
    write_rows(image_of(params.features, slice, channels, points, true), part, sums.as<float>(),
               stride);
  });
}

}  // namespace jax_cann::JAX_CANN_ISA
