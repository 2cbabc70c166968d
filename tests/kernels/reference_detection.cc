#include <algorithm>
#include <cmath>
#include <vector>

#include "reference.h"

namespace jax_cann::reference {
namespace {

struct Tap {
  int64_t pixel;
  double weight;
  double slope = 0;
};

std::vector<Tap> taps_around(float location, int32_t size) {
  const float position = location * size - 0.5f;
  std::vector<Tap> taps;
  for (int step = 0; step < 2 && std::abs(position) < 1e6; ++step) {
    const int64_t pixel = std::floor(position) + step;
    if (pixel >= 0 && pixel < size)
      taps.push_back({pixel, 1 - std::abs(double{position} - pixel), (2.0 * step - 1) * size});
  }
  return taps;
}

// Of every sample of one bin. A million samples, of which few are in the image, come to nothing.
std::vector<Tap> taps_of_bin(const Binning& how, float low, float high, int bin, int bins,
                             int size) {
  const float shift = how.aligned / 2.0f, start = low * how.scale - shift,
              length = (high * how.scale - shift) - start;
  const float side = (how.aligned ? length : std::max(length, 1.0f)) / bins;
  const float samples = how.sampling_ratio ? how.sampling_ratio : std::ceil(side);
  std::vector<Tap> taps;
  for (int i = 0; std::isfinite(length) && size > 0 && samples < 1e6 && i < samples; ++i) {
    const float position = (start + bin * side) + (i + 0.5f) * side / samples;
    if (!(position >= -1 && position <= size)) continue;
    const double inside = std::clamp<double>(position, 0, size - 1);
    for (int64_t pixel = inside; pixel < inside + 1; ++pixel)
      taps.push_back({pixel, (1 - std::abs(inside - pixel)) / samples});
  }
  return taps;
}

float area_of(float left, float top, float right, float bottom) {
  return std::max(right - left, 0.0f) * std::max(bottom - top, 0.0f);
}

float iou_of(const float* a, const float* b) {
  const float areas[2] = {area_of(a[0], a[1], a[2], a[3]), area_of(b[0], b[1], b[2], b[3])};
  const float shared = area_of(std::max(a[0], b[0]), std::max(a[1], b[1]), std::min(a[2], b[2]),
                               std::min(a[3], b[3]));
  return shared / ((areas[0] + areas[1]) - shared);
}

}  // namespace

template <int kDirection>
void attention(const Attention& call) {
  const int64_t count = call.queries * call.query_points(),
                y_size = call.queries * call.heads * call.depth;
  std::vector<double> sums(kDirection == 0 ? call.y_batch.slices() * y_size
                                           : call.value_batch.slices() * call.value_size());
  for (int64_t number = 0; number < call.y_batch.entries() * count; ++number) {
    const int64_t entry = number / count, point = number % count, head = point / call.head_points();
    const Attention::Level& level = call.levels[point / call.points % call.levels.size()];
    const float* at = call.locations + 2 * (slice_of(call.locations_batch, entry) * count + point);
    const double weight = call.weights[slice_of(call.weights_batch, entry) * count + point];
    double sample = 0, slopes[2] = {};
    for (const Tap& y : taps_around(at[1], level.height)) {
      for (const Tap& x : taps_around(at[0], level.width)) {
        const int64_t row =
            (level.first_pixel + y.pixel * level.width + x.pixel) * call.heads + head % call.heads;
        for (int64_t c = 0; c < call.depth; ++c) {
          const int64_t in_value =
              slice_of(call.value_batch, entry) * call.value_size() + row * call.depth + c;
          const int64_t in_y = slice_of(call.y_batch, entry) * y_size + head * call.depth + c;
          const double value = kDirection == 1 ? 1 : halves::value_at(call.value, in_value);
          const double product = kDirection == 0 ? value : value * halves::value_at(call.y, in_y);
          if (kDirection < 2)
            sums[kDirection == 0 ? in_y : in_value] += weight * y.weight * x.weight * product;
          sample += y.weight * x.weight * product;
          slopes[0] += y.weight * x.slope * product;
          slopes[1] += y.slope * x.weight * product;
        }
      }
    }
    if (kDirection < 2) continue;
    call.weight_gradient[number] = sample;
    for (int axis = 0; axis < 2; ++axis)
      call.location_gradient[2 * number + axis] = weight * slopes[axis];
  }
  if (kDirection < 2) write_sums(kDirection == 0 ? call.y : call.value, sums);
}
template void attention<0>(const Attention&);
template void attention<1>(const Attention&);
template void attention<2>(const Attention&);

template <bool kIsForward>
void roi_align(const RoiAlign& call) {
  const Binning& how = call.binning;
  std::vector<double> sums(kIsForward
                               ? call.y_batch.slices() * call.box_count * call.channels * how.bins()
                               : call.x_batch.slices() * how.images * call.image_size());
  const auto place = [&](int64_t image, int64_t channel, int64_t pixel, int64_t pixels) {
    return image * call.channels * pixels +
           (call.channel_last ? pixel * call.channels + channel : channel * pixels + pixel);
  };
  for (int64_t number = 0; number < call.y_batch.entries() * call.box_count; ++number) {
    const int64_t entry = number / call.box_count;
    const auto in = [&](const BatchMap& batch) {
      return slice_of(batch, entry) * call.box_count + number % call.box_count;
    };
    const float* box = call.boxes + 5 * in(call.boxes_batch);
    if (!(box[0] >= 0 && box[0] < how.images)) continue;
    const int64_t image = slice_of(call.x_batch, entry) * how.images + static_cast<int64_t>(box[0]);
    for (int bin = 0; bin < how.bins(); ++bin) {
      const std::vector<Tap> across =
          taps_of_bin(how, box[1], box[3], bin % how.columns, how.columns, how.width);
      for (const Tap& y :
           taps_of_bin(how, box[2], box[4], bin / how.columns, how.lines, how.height)) {
        for (const Tap& x : across) {
          for (int64_t c = 0; c < call.channels; ++c) {
            const int64_t in_x = place(image, c, y.pixel * how.width + x.pixel, how.pixels()),
                          in_y = place(in(call.y_batch), c, bin, how.bins());
            sums[kIsForward ? in_y : in_x] +=
                y.weight * x.weight *
                (kIsForward ? halves::value_at(call.x, in_x) : halves::value_at(call.y, in_y));
          }
        }
      }
    }
  }
  write_sums(kIsForward ? call.y : call.x, sums);
}
template void roi_align<true>(const RoiAlign&);
template void roi_align<false>(const RoiAlign&);

void nms(const Nms& call) {
  for (int64_t entry = 0; entry < call.boxes_batch.entries(); ++entry) {
    const float* boxes = call.boxes + 4 * slice_of(call.boxes_batch, entry) * call.count;
    const float* scores = call.scores + slice_of(call.scores_batch, entry) * call.count;
    const int32_t* classes = call.classes + slice_of(call.classes_batch, entry) * call.count;
    const float threshold = call.threshold[slice_of(call.threshold_batch, entry)];
    std::vector<int32_t> order, kept;
    for (int32_t i = 0; i < call.count; ++i) {
      if (scores[i] > -INFINITY &&
          std::all_of(boxes + 4 * i, boxes + 4 * i + 4, [](float a) { return std::isfinite(a); }))
        order.push_back(i);
    }
    std::stable_sort(order.begin(), order.end(),
                     [&](int a, int b) { return scores[a] > scores[b]; });
    for (const int32_t i : order) {
      const auto suppresses = [&](int32_t other) {
        const float iou = iou_of(boxes + 4 * other, boxes + 4 * i);
        return classes[other] == classes[i] && iou > 0 && iou > threshold;
      };
      if (std::none_of(kept.begin(), kept.end(), suppresses)) kept.push_back(i);
    }
    kept.resize(call.most_kept, -1);
    std::copy(kept.begin(), kept.end(), call.indices + entry * call.most_kept);
  }
}

}  // namespace jax_cann::reference
