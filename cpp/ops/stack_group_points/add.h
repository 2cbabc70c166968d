// Adding a sheet of dy to the sums of its samples' points, in order.
#pragma once

#include "ops/stack_group_points/sheets.h"

namespace jax_cann::JAX_CANN_ISA::stack_group_points {

// Samples that miss a task's points are added here. Each lane has its own place, or one sum would
// wait for another.
class Dump {
 public:
  static constexpr int64_t kMostChannels = 1024;

  explicit Dump(int64_t channels) { std::fill_n(floats_, channels + kSpread, 0.0f); }

  JAX_CANN_INLINE Longs addresses() const {
    constexpr uint64_t kNumbers[] = {0, 1, 2, 3, 4, 5, 6, 7};
    return address_of(floats_) + read_as<Longs>(kNumbers) * sizeof(Floats);
  }
  JAX_CANN_INLINE bool has(const float* sums) const {
    return reinterpret_cast<uintptr_t>(sums) - reinterpret_cast<uintptr_t>(floats_) <
           sizeof floats_;
  }

 private:
  static constexpr int64_t kSpread = kLanes * kLanes / 2;

  alignas(Floats) float floats_[kMostChannels + kSpread];
};

// A sheet's part of dy, in a task's channels. Their sums are padded to a multiple of 4, or are one.
template <class T>
struct Upstream {
  const T* dy;
  const T* dy_end;  // of its array
  int64_t channels;
  int64_t channel_stride;
  int64_t row_stride;
  const Dump& dump;
};

JAX_CANN_INLINE void add_quad(float* sums, const void* values) {
  using Quad = Vector<float, 4>;
  write_as(sums, read_as<Quad>(sums) + read_as<Quad>(values));
}

// With one channel in all, dy is in the order of the indices.
template <class T>
void add_one_channel(const Sheet<float>& sheet, const Upstream<T>& from) {
  const int64_t count = sheet.rows.size() * sheet.samples.size();
  const T* const dy = from.dy;
  float* const* const sums = sheet.points;
  float values[kSheetSamples];
  for (int64_t i = 0; i < count; i += kLanes) {
    prefetch(dy + i, kSheetSamples);
    store(values + i, load_first(dy + i, count - i));
  }
  JAX_CANN_UNROLL_SOME
  for (int64_t i = 0; i < count; ++i) *sums[i] += values[i];
}

// Each lane is a sample, and four channels at a time are transposed in registers.
template <class T>
void add_rows(const Sheet<float>& sheet, const Upstream<T>& given) {
  const Upstream<T> from = given;
  const int64_t samples = sheet.samples.size(), channels = from.channels;
  const int64_t ahead = ceil_div(2 * kStreamAhead, from.row_stride) * from.row_stride;
  float* const* row = sheet.points;
  const T* dy = from.dy;
  const auto add = [&](int64_t s, int64_t count) JAX_CANN_INLINE_LAMBDA {
    float* sums[kLanes];
    JAX_CANN_UNROLL
    for (int lane = 0; lane < kLanes; ++lane) sums[lane] = row[s + lane];
    ask_for_later<kLanes>(row + s, channels);
    if (channels > 8 &&
        std::all_of(row + s, row + s + count, [&](float* each) { return from.dump.has(each); }))
      return;
    for (int64_t c = 0; c < channels; c += 4) {
      Floats values[4];
      JAX_CANN_UNROLL
      for (int k = 0; k < 4; ++k) {
        const T* const first = dy + least(c + k, channels - 1) * from.channel_stride + s;
        prefetch(first, ahead);
        values[k] = load_first(first, count == kLanes ? kLanes : from.dy_end - first);
      }
      Vector<float, 4> quads[kLanes];
      scatter_quads(values, [&](int lane) JAX_CANN_INLINE_LAMBDA { return &quads[lane]; });
      JAX_CANN_UNROLL
      for (int lane = 0; lane < kLanes; ++lane) {
        if (lane < count) add_quad(sums[lane] + c, &quads[lane]);
      }
    }
  };
  for (int64_t left = sheet.rows.size(); left > 0; --left, row += samples, dy += from.row_stride) {
    int64_t s = 0;
    for (; s + kLanes <= samples; s += kLanes) add(s, kLanes);
    if (s < samples) add(s, samples - s);
  }
}

// Each such row of dy goes to one point, so it is read by that point's band alone.
constexpr bool has_wide_single_rows(int64_t channels, int64_t samples) {
  return samples == 1 && channels >= 64;
}

// Each lane is a channel.
template <int kSamples, class T>
void add_few_samples(const Sheet<float>& sheet, const Upstream<T>& given) {
  const Upstream<T> from = given;
  const int64_t channels = from.channels, width = round_up(channels, 4);
  const bool may_skip = has_wide_single_rows(channels, kSamples);
  const int64_t ahead =
      may_skip ? kStreamAhead / 2
               : most(ceil_div(2 * kStreamAhead, from.row_stride), 8) * from.row_stride;
  float* const* row = sheet.points;
  const T* dy = from.dy;
  for (int64_t left = sheet.rows.size(); left > 0; --left, row += kSamples, dy += from.row_stride) {
    ask_for_later<kSamples>(row, channels);
    if (may_skip && from.dump.has(row[0])) continue;
    float* sums[kSamples];
    std::copy_n(row, kSamples, sums);
    const auto read = [&](int64_t c, Floats(&values)[kSamples]) JAX_CANN_INLINE_LAMBDA {
      const T* const first = dy + c * kSamples;
      prefetch_run(first, ahead, kLanes * kSamples);
      const int64_t room = from.dy_end - first;
      Floats tuples[kSamples];
      JAX_CANN_UNROLL
      for (int k = 0; k < kSamples; ++k)
        tuples[k] =
            room > k * kLanes ? load_first(first + k * kLanes, room - k * kLanes) : Floats{};
      if constexpr (kSamples == 1) {
        values[0] = tuples[0];
      } else {
        load_unzipped(reinterpret_cast<const float*>(tuples), values);
      }
    };
    Floats values[kSamples];
    int64_t c = 0;
    for (; c + kLanes <= width; c += kLanes) {
      read(c, values);
      JAX_CANN_UNROLL
      for (int s = 0; s < kSamples; ++s) store(sums[s] + c, load(sums[s] + c) + values[s]);
    }
    if (c == width) continue;
    read(c, values);
    JAX_CANN_UNROLL
    for (int s = 0; s < kSamples; ++s) {
      Vector<float, 4> quads[kLanes / 4];
      split_quads(values[s], [&](int quad) JAX_CANN_INLINE_LAMBDA { return &quads[quad]; });
      JAX_CANN_UNROLL
      for (int quad = 0; quad < kLanes / 4 - 1; ++quad) {
        if (quad == 0 || c + 4 * quad < width) add_quad(sums[s] + c + 4 * quad, &quads[quad]);
      }
    }
  }
}

template <class T>
auto adder_for(const StackGroupPoints& params) {
  if (params.channels == 1) return &add_one_channel<T>;
  return with_few_samples(params.samples, [](auto samples) {
    if constexpr (samples > 0) {
      return add_few_samples<samples, T>;
    } else {
      return add_rows<T>;
    }
  });
}

}  // namespace jax_cann::JAX_CANN_ISA::stack_group_points
