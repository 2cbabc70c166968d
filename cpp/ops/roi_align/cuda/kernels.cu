// A thread for each element of y, in its order, so that a warp reads neighbouring pixels of a plane
// or neighbouring channels of a pixel.
#include "cuda/indices.h"
#include "cuda/kernels.h"
#include "cuda/values.h"

namespace jax_cann::cuda {
namespace {

template <bool kIsForward>
struct Bins {
  Binning binning;
  int64_t channels;
  bool channel_last;
  Divisor per_entry, per_box, inner, columns;
  Elements x, y;
  const float* boxes;
  Slices x_slices, box_slices, y_slices;
  int64_t box_count;

  Bins(const RoiAlign& params)
      : binning(params.binning),
        channels(params.channels),
        channel_last(params.channel_last),
        per_entry(params.box_count * channels * binning.bins()),
        per_box(channels * binning.bins()),
        inner(channel_last ? channels : binning.bins()),
        columns(binning.columns),
        x(params.x),
        y(params.y),
        boxes(params.boxes),
        x_slices(params.x_batch),
        box_slices(params.boxes_batch),
        y_slices(params.y_batch),
        box_count(params.box_count) {}

  // Calls `body(in_x, weight)`.
  template <class Body>
  JAX_CANN_DEVICE void for_each_tap(int64_t entry, int64_t element, const Body& body) const {
    const Divisor::Split in_entry = per_box.split(element),
                         in_box = inner.split(in_entry.remainder);
    const int64_t channel = channel_last ? in_box.remainder : in_box.quotient;
    const Divisor::Split bin = columns.split(channel_last ? in_box.quotient : in_box.remainder);
    const BinnedBox box =
        binning.of(boxes + 5 * (box_slices.of(entry) * box_count + in_entry.quotient));
    if (box.image < 0) return;
    const int64_t first =
        (x_slices.of(entry) * binning.images + box.image) * channels * binning.pixels() +
        channel * (channel_last ? 1 : binning.pixels());
    const int64_t stride = channel_last ? channels : 1;
    box.down.for_each_tap(static_cast<int32_t>(bin.quotient), [&](int64_t line, float down) {
      box.across.for_each_tap(
          static_cast<int32_t>(bin.remainder), [&](int32_t column, float across) {
            body(first + (line * binning.width + column) * stride, down * across);
          });
    });
  }

  JAX_CANN_DEVICE void operator()(int64_t thread, int) const {
    const Divisor::Split place = per_entry.split(thread);
    const int64_t in_y = y_slices.of(place.quotient) * per_entry.value() + place.remainder;
    if constexpr (kIsForward) {
      float sum = 0;
      for_each_tap(place.quotient, place.remainder, [&](int64_t in_x, float weight) {
        sum = fmaf(load<AnyFloat, 1>(x, in_x).at[0], weight, sum);
      });
      store<AnyFloat, 1>(y, in_y, {sum});
    } else {
      const float dy = load<AnyFloat, 1>(y, in_y).at[0];
      for_each_tap(place.quotient, place.remainder, [&](int64_t in_x, float weight) {
        add_atomically(static_cast<float*>(x.data) + in_x, Values<1>{dy * weight});
      });
    }
  }
};

int64_t elements_in(const RoiAlign& params) {
  return params.y_batch.entries() * params.box_count * params.channels * params.binning.bins();
}

}  // namespace

void roi_align_forward(const RoiAlign& params, const Stream& stream) {
  for_each_thread(stream, Bins<true>(params), elements_in(params));
}

void roi_align_grad(const RoiAlign& params, const Stream& stream) {
  start_sums(stream, params.x,
             params.x_batch.slices() * params.binning.images * params.image_size());
  for_each_thread(stream, Bins<false>(params), elements_in(params));
}

}  // namespace jax_cann::cuda
