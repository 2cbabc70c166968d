// One point's taps and weights. A thread plans them once, and runs all its channels over them.
#pragma once

#include "cuda/indices.h"
#include "cuda/taps.h"
#include "cuda/values.h"
#include "ops/grid_sample/geometry/axes.h"

namespace jax_cann::cuda {

// Taps are numbered with x fastest.
template <int kAxisCount, int kTapsPerAxis>
struct Stencil {
  static constexpr int kAxes = kAxisCount;
  static constexpr int kWidth = kTapsPerAxis;
  static constexpr int kTaps = kWidth * kWidth * (kAxes == 3 ? kWidth : 1);

  JAX_CANN_DEVICE static int place(int tap, int axis) {
    return (axis == 0 ? tap : axis == 1 ? tap / kWidth : tap / (kWidth * kWidth)) % kWidth;
  }
};

// x or y, in either layout. Its places are pixels or points.
class Image {
 public:
  Image(Elements elements, const BatchMap& batch, int64_t places, int64_t channels,
        bool channel_last)
      : elements_(elements),
        slices_(batch),
        channel_stride_(channel_last ? 1 : places),
        channel_bytes_(channel_stride_ * size_of(elements.dtype)),
        slice_bytes_(places * channels * size_of(elements.dtype)),
        place_bytes_(
            static_cast<uint32_t>((channel_last ? channels : 1) * size_of(elements.dtype))) {}

  JAX_CANN_DEVICE int64_t channel_stride() const { return channel_stride_; }

  // Each step is in bytes, and so one multiply-add.
  JAX_CANN_DEVICE Elements of_entry(int64_t entry) const {
    return moved(elements_, slices_.of(entry) * slice_bytes_);
  }
  JAX_CANN_DEVICE Elements at_channel(Elements from, uint32_t channel) const {
    return moved(from, channel * channel_bytes_);
  }
  JAX_CANN_DEVICE Elements at_place(Elements from, uint64_t place) const {
    return moved(from, place * place_bytes_);
  }

 private:
  JAX_CANN_DEVICE static Elements moved(Elements from, int64_t bytes) {
    return {static_cast<char*>(from.data) + bytes, from.dtype};
  }

  Elements elements_;
  Slices slices_;
  int64_t channel_stride_;
  int64_t channel_bytes_;
  int64_t slice_bytes_;
  uint32_t place_bytes_;
};

struct Sampling {
  Axis axes[3];
  Divisor points;
  Image x;
  Image y;
  Elements grid;
  Slices grid_slices;

  Sampling(const GridSample& params)
      : axes{axis_of(params, 0), axis_of(params, 1), axis_of(params, 2)},
        points(params.points),
        x(params.x, params.x_batch, params.pixels, params.channels, params.x_channel_last),
        y(params.y, params.y_batch, params.points, params.channels, params.y_channel_last),
        grid(params.grid),
        grid_slices(params.grid_batch) {}
};

template <class S, class T, int kPack>
struct Fetched {
  // As many of these as fit in about 16 registers are loaded at once.
  static constexpr int kAtOnce = least(most(16 / (S::kTaps * (kPack == 1 ? 1 : 4)), 1), 4);

  Stored<T, kPack> taps[S::kTaps];
};

template <class S>
class Plan {
 public:
  // Items are the points of the whole batch, so that small entries still fill warps.
  JAX_CANN_DEVICE Plan(const Sampling& call, int64_t item) : call_(call) {
    const auto [entry, point] = call.points.split(item);
    x_ = call.x.of_entry(entry);
    y_ = call.y.at_place(call.y.of_entry(entry), point);
    const Values<S::kAxes> coordinates =
        read_point((call.grid_slices.of(entry) * call.points.value() + point) * S::kAxes);
    JAX_CANN_UNROLL_ALL
    for (int axis = 0; axis < S::kAxes; ++axis) {
      const Position at = position_of<S::kWidth>(call.axes[axis], coordinates.at[axis]);
      rates[axis] = at.rate;
      uint32_t taps[S::kWidth];
      find_taps(call.axes[axis], at.pixel, taps);
      JAX_CANN_UNROLL_ALL
      for (int k = 0; k < S::kWidth; ++k) {
        is_inside_[axis][k] = taps[k] < static_cast<uint32_t>(call.axes[axis].size);
        pixels_[axis][k] =
            is_inside_[axis][k] ? taps[k] * (axis == 0 ? 1 : call.axes[axis].stride) : 0;
      }
      weigh(at.pixel - floorf(at.pixel), weights[axis], slopes[axis]);
    }
  }

  JAX_CANN_DEVICE bool is_inside(int tap) const {
    bool inside = true;
    JAX_CANN_UNROLL_ALL
    for (int axis = 0; axis < S::kAxes; ++axis) inside &= is_inside_[axis][S::place(tap, axis)];
    return inside;
  }

  // Its product over the axes, less one if that is given.
  JAX_CANN_DEVICE float weight(int tap, int skipped_axis = -1) const {
    float product = 1;
    JAX_CANN_UNROLL_ALL
    for (int axis = 0; axis < S::kAxes; ++axis) {
      if (axis != skipped_axis) product *= weights[axis][S::place(tap, axis)];
    }
    return product;
  }

  // A tap outside gets some pixel of the image, so that loads need no branch.
  JAX_CANN_DEVICE Elements in_x(int tap, int channel) const {
    uint32_t pixel = 0;
    JAX_CANN_UNROLL_ALL
    for (int axis = 0; axis < S::kAxes; ++axis) pixel += pixels_[axis][S::place(tap, axis)];
    return call_.x.at_place(call_.x.at_channel(x_, channel), pixel);
  }

  // The caller must disregard the taps outside.
  template <class T, int kPack>
  JAX_CANN_DEVICE Fetched<S, T, kPack> fetch(int channel) const {
    Fetched<S, T, kPack> fetched;
    JAX_CANN_UNROLL_ALL
    for (int tap = 0; tap < S::kTaps; ++tap) fetched.taps[tap] = load<T, kPack>(in_x(tap, channel));
    return fetched;
  }

  template <class T, int kPack>
  JAX_CANN_DEVICE Stored<T, kPack> load_y(int channel) const {
    return load_apart<T, kPack>(call_.y.at_channel(y_, channel), 0, call_.y.channel_stride());
  }

  template <class T, int kPack>
  JAX_CANN_DEVICE void store_y(int channel, Values<kPack> values) const {
    store_apart<T>(call_.y.at_channel(y_, channel), 0, call_.y.channel_stride(), values);
  }

  float weights[S::kAxes][S::kWidth];
  float slopes[S::kAxes][S::kWidth];
  float rates[S::kAxes];

 private:
  template <class G = AnyFloat>
  JAX_CANN_DEVICE Values<S::kAxes> read_point(int64_t first) const {
    if constexpr (std::is_same_v<G, AnyFloat>) {
      // One branch for the point, so that its loads are in flight together.
      return call_.grid.dtype == DType::kFloat32   ? read_point<float>(first)
             : call_.grid.dtype == DType::kFloat16 ? read_point<Float16>(first)
                                                   : read_point<BFloat16>(first);
    } else {
      Values<S::kAxes> point;
      JAX_CANN_UNROLL_ALL
      for (int axis = 0; axis < S::kAxes; ++axis)
        point.at[axis] = widen(load<G, 1>(call_.grid, first + axis).at[0]);
      return point;
    }
  }

  const Sampling& call_;
  Elements x_;
  Elements y_;
  uint32_t pixels_[S::kAxes][S::kWidth];
  bool is_inside_[S::kAxes][S::kWidth];
};

}  // namespace jax_cann::cuda
