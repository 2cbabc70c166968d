#include <algorithm>
#include <cmath>
#include <vector>

#include "halves.h"
#include "reference.h"

namespace jax_cann::reference {
namespace {

struct Tap {
  int64_t pixel;
  double weight;
  double slopes[3];
};

struct Position {
  double pixel;
  double rate;
};

// Folds `at` into [low, high], between two mirrors.
Position mirrored(double at, double low, double high) {
  if (high == low) return {low, 0};
  // Exact, unlike a remainder of at - low.
  at = std::fmod(at, 2 * (high - low));
  double rate = 1;
  for (; at < low || at > high; rate = -rate) at = 2 * (at < low ? low : high) - at;
  return {at, rate};
}

// The pixel is rounded to float32 at the steps that docs/limits.md promises.
Position position_of(const GridSample& call, int64_t size, float coordinate) {
  const float scale = call.normalized ? (size - call.align_corners) / 2.0f : 1;
  const auto to_pixel = [&](float at) {
    return call.normalized ? (at + 1) * scale - (call.align_corners ? 0 : 0.5f) : at;
  };
  Position at = {to_pixel(coordinate), scale};
  if (call.padding == Padding::kZeros) return std::abs(at.pixel) < 1e9 ? at : Position{-9, 0};
  if (!std::isfinite(at.pixel))
    return {call.padding == Padding::kBorder && at.pixel > 0 ? size - 1.0 : 0, 0};
  if (call.padding == Padding::kWrap)
    return {std::abs(at.pixel) < 1e9 ? at.pixel : std::fmod(at.pixel, size), scale};
  if (call.padding == Padding::kReflection) {
    const double margin = call.align_corners ? 0 : 0.5;
    const Position folded = call.normalized ? mirrored(coordinate, -1, 1)
                                            : mirrored(coordinate, -margin, size - 1 + margin);
    at = {to_pixel(static_cast<float>(folded.pixel)), folded.rate * scale};
  }
  const bool is_cubic = call.interpolation == Interpolation::kCubic;
  const double low = is_cubic ? -4 : 0, high = size - 1 + (is_cubic ? 3 : 0);
  return {std::clamp(at.pixel, low, high), at.pixel > low && at.pixel < high ? at.rate : 0};
}

// Keys' kernel with A = -0.75, and its derivative.
Position cubic(double distance) {
  constexpr double kA = -0.75;
  const double d = std::abs(distance), sign = distance < 0 ? -1 : 1;
  if (d <= 1)
    return {((kA + 2) * d - (kA + 3)) * d * d + 1, sign * (3 * (kA + 2) * d - 2 * (kA + 3)) * d};
  return {kA * (((d - 5) * d + 8) * d - 4), sign * kA * ((3 * d - 10) * d + 8)};
}

// Negative outside the image.
int64_t padded(const GridSample& call, int64_t size, int64_t index) {
  if (call.padding == Padding::kWrap) return (index % size + size) % size;
  if (call.padding == Padding::kZeros || call.interpolation != Interpolation::kCubic)
    return index < size ? index : -1;
  const double margin = call.align_corners ? 0 : 0.5;
  if (call.padding == Padding::kReflection)
    index = std::lround(mirrored(index, -margin, size - 1 + margin).pixel);
  return std::clamp<int64_t>(index, 0, size - 1);
}

// Calls `body(entry, point, taps, rates)` with each point's taps that are inside the image.
template <class Body>
void for_each_point(const GridSample& call, Body body) {
  const int width = 1 << static_cast<int>(call.interpolation);
  std::vector<Tap> taps, next;
  for (int64_t entry = 0; entry < call.grid_batch.entries(); ++entry) {
    for (int64_t point = 0; point < call.points; ++point) {
      const int64_t first = (slice_of(call.grid_batch, entry) * call.points + point) * call.axes;
      double rates[3];
      taps = {{0, 1, {1, 1, 1}}};
      for (int axis = call.axes - 1; axis >= 0; --axis) {
        const int64_t size = call.sizes[axis];
        const Position at = position_of(call, size, halves::value_at(call.grid, first + axis));
        rates[axis] = at.rate;
        const int64_t start =
            std::llround(width == 1 ? std::nearbyint(at.pixel) : std::floor(at.pixel)) - width / 4;
        next.clear();
        for (int64_t index = start; index < start + width; ++index) {
          const int64_t pixel = padded(call, size, index);
          if (pixel < 0) continue;
          const double distance = at.pixel - index;
          const auto [weight, slope] =
              width == 1   ? Position{1, 0}
              : width == 2 ? Position{1 - std::abs(distance), index == start ? -1.0 : 1.0}
                           : cubic(distance);
          for (Tap tap : taps) {
            tap.pixel = tap.pixel * size + pixel;
            tap.weight *= weight;
            for (int i = 0; i < 3; ++i) tap.slopes[i] *= i == axis ? slope : weight;
            next.push_back(tap);
          }
        }
        taps.swap(next);
      }
      body(entry, point, taps, rates);
    }
  }
}

// Where an entry's element lies in x or y.
struct Layout {
  int64_t start, place_stride, channel_stride;

  Layout(const BatchMap& batch, int64_t entry, int64_t places, int64_t channels, bool channel_last)
      : start(slice_of(batch, entry) * places * channels),
        place_stride(channel_last ? channels : 1),
        channel_stride(channel_last ? 1 : places) {}
  int64_t operator()(int64_t place, int64_t channel) const {
    return start + place * place_stride + channel * channel_stride;
  }
};

Layout in_x(const GridSample& call, int64_t entry) {
  return {call.x_batch, entry, call.pixels, call.channels, call.x_channel_last};
}
Layout in_y(const GridSample& call, int64_t entry) {
  return {call.y_batch, entry, call.points, call.channels, call.y_channel_last};
}

}  // namespace

void grid_sample_forward(const GridSample& call) {
  for_each_point(call, [&](int64_t entry, int64_t point, const auto& taps, const double*) {
    const Layout x = in_x(call, entry), y = in_y(call, entry);
    for (int64_t c = 0; c < call.channels; ++c) {
      double sum = 0;
      for (const Tap& tap : taps) sum += tap.weight * halves::value_at(call.x, x(tap.pixel, c));
      halves::set_value(call.y, y(point, c), sum);
    }
  });
}

void grid_sample_grad_x(const GridSample& call) {
  std::vector<double> sums(call.x_batch.slices() * call.pixels * call.channels);
  for_each_point(call, [&](int64_t entry, int64_t point, const auto& taps, const double*) {
    const Layout x = in_x(call, entry), y = in_y(call, entry);
    for (int64_t c = 0; c < call.channels; ++c) {
      const double dy = halves::value_at(call.y, y(point, c));
      for (const Tap& tap : taps) sums[x(tap.pixel, c)] += tap.weight * dy;
    }
  });
  for (size_t i = 0; i < sums.size(); ++i) halves::set_value(call.x, i, sums[i]);
}

void grid_sample_grad_grid(const GridSample& call) {
  for_each_point(call, [&](int64_t entry, int64_t point, const auto& taps, const double* rates) {
    const Layout x = in_x(call, entry), y = in_y(call, entry);
    double sums[3] = {};
    for (const Tap& tap : taps) {
      double dot = 0;
      for (int64_t c = 0; c < call.channels; ++c)
        dot += double{halves::value_at(call.x, x(tap.pixel, c))} *
               halves::value_at(call.y, y(point, c));
      for (int i = 0; i < call.axes; ++i) sums[i] += dot * tap.slopes[i];
    }
    for (int i = 0; i < call.axes; ++i)
      halves::set_value(call.grid_gradient, (entry * call.points + point) * call.axes + i,
                        rates[i] == 0 ? 0 : sums[i] * rates[i]);
  });
}

}  // namespace jax_cann::reference
