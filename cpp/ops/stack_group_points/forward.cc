// Whole vectors are stored in the order of y. What one spills is overwritten when its turn comes.
#include "base/streaming.h"
#include "ops/stack_group_points/sources.h"

namespace jax_cann::JAX_CANN_ISA::stack_group_points {
namespace {

// Either half type. Values are only moved, so they ride in the high bits of a lane, unrounded.
enum class Half : uint16_t {};
using JAX_CANN_ISA::load;
using JAX_CANN_ISA::store;
JAX_CANN_INLINE Floats load(const Half* source) { return from_bfloat16(read_as<Shorts>(source)); }
JAX_CANN_INLINE void store(Half* destination, Floats a) {
  write_as(destination, narrow(bits_as<Words>(a) >> 16));
}

// Some rows of a sheet, and where they go.
template <class T>
struct Groups {
  const T* const* sources;
  int64_t rows;
  int64_t channels;
  int64_t samples;
  T* y;
  int64_t y_stride;  // from channel to channel
};

// Each lane is a sample. Up to four channels are fetched together and transposed in registers.
// kChannels is their number, or 0 for four or more.
template <int kChannels, class T, bool kStreams = false>
void group_rows(const Groups<T>& given) {
  constexpr int kWidth = kChannels > 0 ? kChannels : 4;
  const Groups<T> groups = given;
  const int64_t channels = kChannels > 0 ? kChannels : groups.channels;
  // With one channel, y is in the order of the indices.
  const int64_t rows = kChannels == 1 ? 1 : groups.rows;
  const int64_t samples = kChannels == 1 ? groups.rows * groups.samples : groups.samples;
  const int64_t stride = kChannels == 1 ? samples : groups.y_stride;
  const int64_t last_start = most(samples - kLanes, 0), row_size = channels * stride;
  const T* const* row = groups.sources;
  T* out = groups.y;
  for (int64_t room = (rows - 1) * row_size + samples; room > 0;
       room -= row_size, row += samples, out += row_size) {
    for (int64_t next = 0; next < samples; next += kLanes) {
      // The last vector overlaps the one before, so only a row's single vector can spill.
      const int64_t s = least(next, last_start);
      ask_for_later<kLanes>(row + s, channels);
      const T* sources[kLanes];
      JAX_CANN_UNROLL
      for (int lane = 0; lane < kLanes; ++lane) sources[lane] = row[s + lane];
      const auto copy_channels = [&](int64_t c) JAX_CANN_INLINE_LAMBDA {
        Floats values[4];
        gather<kWidth == 3 ? 4 : kWidth>(
            [&](int lane) JAX_CANN_INLINE_LAMBDA { return sources[lane] + c; }, values);
        T* place = out + c * stride + s;
        JAX_CANN_UNROLL
        for (int k = 0; k < kWidth; ++k, place += stride) {
          // Or the compiler keeps a pointer for each channel, and spills them.
          asm("" : "+r"(place));
          if constexpr (kStreams) {
            stream(place, values[k]);
          } else {
            if (k % 2 == 0) prefetch(place, 2 * kStreamAhead);
            store_first(place, values[k], room);
          }
        }
      };
      for (int64_t c = 0; c < channels - kWidth; c += kWidth) copy_channels(c);
      copy_channels(channels - kWidth);
    }
  }
}

// Each lane is a channel, and the samples are zipped together.
template <int kSamples, bool kIsOneVector, class T>
void group_few_samples(const Groups<T>& given) {
  const Groups<T> groups = given;
  const int64_t channels = groups.channels, row_size = channels * kSamples;
  const T* const* row = groups.sources;
  T* out = groups.y;
  const auto copy_row = [&](int64_t room) JAX_CANN_INLINE_LAMBDA {
    if (!kIsOneVector) ask_for_later<kSamples>(row, channels);
    for (int64_t c = 0; c < (kIsOneVector ? 1 : channels); c += kLanes) {
      Floats values[kSamples];
      JAX_CANN_UNROLL
      for (int s = 0; s < kSamples; ++s) {
        values[s] = load(row[s] + c);
      }
      if constexpr (kSamples > 1) zip(values);
      JAX_CANN_UNROLL
      for (int k = 0; k < kSamples; ++k) {
        const int64_t first = c * kSamples + k * kLanes;
        if (k == 0 || first < row_size) store_first(out + first, values[k], room - first);
      }
    }
    row += kSamples;
    out += row_size;
  };
  int64_t room = groups.rows * row_size;
  for (; room >= row_size + kLanes; room -= row_size) copy_row(INT64_MAX);
  for (; room > 0; room -= row_size) copy_row(room);
}

template <class T>
auto grouper_for(const StackGroupPoints& params) {
  if (params.channels == 1) return &group_rows<1, T>;
  return with_few_samples(params.samples, [&](auto samples) {
    if constexpr (samples > 0) {
      return params.channels <= kLanes ? group_few_samples<samples, true, T>
                                       : group_few_samples<samples, false, T>;
    } else {
      return params.channels >= 4   ? group_rows<0, T>
             : params.channels == 3 ? group_rows<3, T>
                                    : group_rows<2, T>;
    }
  });
}

// A result that skips the caches passes through a stage, a burst of whole rows at a time.
constexpr int64_t kStageBytes = 32 << 10, kLeastBurstBytes = 4 << 10;

template <class T>
void group_sheet(const StackGroupPoints& params, const Sheet<const T>& sheet, T* y, bool streams) {
  const int64_t row_size = params.channels * params.samples, width = sheet.samples.size();
  // Vectors that are whole cache lines need no stage.
  if constexpr (kLanes * sizeof(T) == kCacheLine) {
    const bool fills_lines =
        params.samples % kLanes == 0 && reinterpret_cast<uintptr_t>(y) % kCacheLine == 0;
    if (streams && fills_lines && params.channels >= 3) {
      const auto group = params.channels == 3 ? group_rows<3, T, true> : group_rows<0, T, true>;
      return group({sheet.points, sheet.rows.size(), params.channels, width,
                    y + sheet.rows.begin * row_size, params.samples});
    }
  }
  const int64_t burst_rows =
      streams ? ceil_div(kLeastBurstBytes, row_size * sizeof(T)) : sheet.rows.size();
  const auto group = grouper_for<T>(params);
  alignas(kCacheLine) T stage[kStageBytes / sizeof(T)];
  for_each_piece(sheet.rows, burst_rows, [&](Range burst) {
    T* const out = y + burst.begin * row_size + sheet.samples.begin;
    group({sheet.points + (burst.begin - sheet.rows.begin) * width, burst.size(), params.channels,
           width, streams ? stage : out, params.samples});
    if (streams) stream_bytes(out, stage, burst.size() * row_size * sizeof(T));
  });
}

template <class T>
void forward(const StackGroupPoints& params, const Workers& workers) {
  const int64_t entries = params.y_batch.entries(), rows = params.rows.total;
  const int64_t row_size = params.channels * params.samples, row_bytes = row_size * sizeof(T);
  const bool can_stream = row_bytes <= kStageBytes && params.samples <= kSheetSamples;
  const Streaming streaming("stack_group_points", can_stream ? entries * rows * row_bytes : 0,
                            {params.channels, params.samples, params.points.total});
  const Sources<T> sources(params);
  workers.for_runs(
      entries, rows, 2 * params.samples + 0.5 * row_size, [&](int64_t entry, Range run) {
        const int64_t before = params.features_batch.slice_of(entry) * params.points.total;
        T* const y = static_cast<T*>(params.y.data) + entry * rows * row_size;
        for_each_cloud(params.points, params.rows, entry, run, [&](Range cloud, Range own) {
          const auto locate = sources.locator({before + cloud.begin, before + cloud.end});
          for_each_sheet<const T>(params, entry, own, locate, [&](const Sheet<const T>& sheet) {
            group_sheet(params, sheet, y, streaming.is_on());
          });
        });
      });
}

}  // namespace

void stack_group_points_forward(const StackGroupPoints& params, const Workers& workers) {
  params.y.dtype == DType::kFloat32 ? forward<float>(params, workers)
                                    : forward<Half>(params, workers);
}

}  // namespace jax_cann::JAX_CANN_ISA::stack_group_points
