// Whole vectors are stored in the order of y. What one spills is overwritten when its turn comes.
#include "base/memory.h"
#include "base/streaming.h"
#include "ops/stack_group_points/indices.h"

namespace jax_cann::JAX_CANN_ISA {
namespace {

// Each lane is a sample. Up to four channels are fetched together and transposed in registers.
// kChannels is their number, or 0 for four or more.
template <int kChannels, class T>
void group_rows(const StackGroupPoints& params, const T* cloud, int32_t size,
                const int32_t* indices, Range rows, T* out, bool is_staged) {
  constexpr int kWidth = kChannels > 0 ? kChannels : 4;
  const int64_t channels = kChannels > 0 ? kChannels : params.channels, samples = params.samples;
  const T* const out_end = out + rows.size() * channels * samples;
  for (int64_t m = rows.begin; m < rows.end; ++m, out += channels * samples) {
    const int32_t* row = indices + m * samples;
    const int64_t room = out_end - out - (channels - 1) * samples;
    if (channels * sizeof(T) >= 32 && m + 1 < params.rows.total) {
      for (int64_t s = 0; s < samples; ++s) {
        prefetch_run(cloud, row[samples + s] * channels, least(channels, 64));
      }
    }
    prefetch(row, kStreamAhead);
    if (!is_staged)
      prefetch_run(out, 2 * kStreamAhead, least(channels * samples, 4 * kStreamAhead));
    for (int64_t next_sample = 0; next_sample < samples; next_sample += kLanes) {
      // The last vector overlaps the one before, so only a row's single vector can spill.
      const int64_t s = least(next_sample, most(samples - kLanes, 0));
      const Ints index = load_indices(row + s, samples - s, (params.rows.total - m) * samples);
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
          store_first(out + (c + k) * samples + s, keep_where(valid, values[k]), room);
        }
      }
    }
  }
}

// Each lane is a channel, and the samples are zipped together.
template <int kSamples, bool kIsOneVector, class T>
void group_few_samples(const StackGroupPoints& params, const T* cloud, int32_t size,
                       const int32_t* indices, Range rows, T* out, bool) {
  constexpr int64_t kRowsAhead = 8;
  const int64_t channels = params.channels, total = params.rows.total;
  // So many points or rows at an end have no room for whole vectors.
  const int64_t cramped = ceil_div(round_up(channels, kLanes) - channels, channels);
  for (int64_t m = rows.begin; m < rows.end; ++m, out += channels * kSamples) {
    const T* sources[kSamples];
    Mask valid[kSamples];
    bool has_room = m < rows.end - cramped;
    JAX_CANN_UNROLL
    for (int s = 0; s < kSamples; ++s) {
      const int32_t index = indices[m * kSamples + s];
      const int32_t is_valid = -(static_cast<uint32_t>(index) < static_cast<uint32_t>(size));
      sources[s] = cloud + (index & is_valid) * channels;
      valid[s] = splat(is_valid);
      has_room &= (index & is_valid) < size - cramped;
      if (!kIsOneVector && m + kRowsAhead < total)
        prefetch_run(cloud, indices[(m + kRowsAhead) * kSamples + s] * channels,
                     least(channels, 64));
    }
    const auto zip_piece = [&](int64_t c, int64_t count) JAX_CANN_INLINE_LAMBDA {
      Floats values[kSamples];
      JAX_CANN_UNROLL
      for (int s = 0; s < kSamples; ++s)
        values[s] = keep_where(valid[s], load_first(sources[s] + c, count));
      if constexpr (kSamples > 1) zip(values);
      JAX_CANN_UNROLL
      for (int k = 0; k < kSamples; ++k) {
        const int64_t room = count * kSamples - k * kLanes;
        if (room > 0) store_first(out + c * kSamples + k * kLanes, values[k], room);
      }
    };
    if (__builtin_expect(has_room, true)) {
      for (int64_t c = 0; c < (kIsOneVector ? 1 : channels); c += kLanes) zip_piece(c, kLanes);
    } else {
      for (int64_t c = 0; c < channels; c += kLanes) zip_piece(c, channels - c);
    }
  }
}

template <class T>
auto grouper_for(const StackGroupPoints& params) {
  return with_few_samples(params.samples, [&](auto samples) {
    if constexpr (samples > 0) {
      return params.channels <= kLanes ? group_few_samples<samples, true, T>
                                       : group_few_samples<samples, false, T>;
    } else {
      return params.channels >= 4   ? group_rows<0, T>
             : params.channels == 3 ? group_rows<3, T>
             : params.channels == 2 ? group_rows<2, T>
                                    : group_rows<1, T>;
    }
  });
}

}  // namespace

void stack_group_points_forward(const StackGroupPoints& params, const Workers& workers) {
  // A result that skips the caches passes through a stage, a burst of whole rows at a time.
  constexpr int64_t kStageBytes = 32 << 10, kLeastBurstBytes = 4 << 10;
  const int64_t channels = params.channels, row_size = channels * params.samples;
  with_type(params.y, [&](auto* all_y) {
    using T = std::decay_t<decltype(*all_y)>;
    const int64_t row_bytes = row_size * sizeof(T);
    const Streaming streaming("stack_group_points",
                              params.y_batch.entries() * params.rows.total * row_bytes,
                              {channels, params.samples, params.points.total});
    const bool streams = streaming.is_on() && row_bytes <= kStageBytes;
    const auto group = grouper_for<T>(params);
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

}  // namespace jax_cann::JAX_CANN_ISA
