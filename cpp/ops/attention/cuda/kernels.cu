// A few lanes take neighbouring packs of one head of one query, and each goes over all its points.
// For the gradients in a point, a team adds its lanes' parts in a fixed order.
#include "cuda/indices.h"
#include "cuda/kernels.h"
#include "cuda/spread.h"
#include "cuda/taps.h"
#include "cuda/values.h"

namespace jax_cann::cuda {
namespace {

constexpr int kMostLevels = 32;

// The two taps along one axis.
struct Pair {
  uint32_t pixels[2];
  float weights[2];
  float slopes[2];

  JAX_CANN_DEVICE Pair(float location, int32_t size) {
    const Axis axis = {size,  1,   0, static_cast<float>(size), 0.5f, 0, 0, 0, Padding::kZeros,
                       false, true};
    const float pixel = position_of<2>(axis, location).pixel;
    find_taps(axis, pixel, pixels);
    weigh(pixel - floorf(pixel), weights, slopes);
  }
};

struct Point {
  Attention::Level level;
  Pair x, y;
  float weight;

  JAX_CANN_DEVICE float weight_of(int tap) const {
    return weight * y.weights[tap / 2] * x.weights[tap % 2];
  }
  // Negative outside.
  JAX_CANN_DEVICE int64_t pixel_of(int tap) const {
    const uint32_t line = y.pixels[tap / 2], column = x.pixels[tap % 2], width = level.width;
    const bool is_inside = line < static_cast<uint32_t>(level.height) && column < width;
    return is_inside ? int64_t{level.first_pixel + line * width + column} : -1;
  }
};

// Where one head of one query starts in each array.
struct Head {
  int64_t value, locations, weights, y;
};

struct Heads {
  Attention::Level levels[kMostLevels];
  int64_t level_count, points, depth, pixel_stride, value_size;
  Divisor heads, per_entry;
  Elements value, y;
  const float *locations, *weights;
  Slices value_slices, location_slices, weight_slices, y_slices;

  Heads(const Attention& params)
      : levels(),
        level_count(params.levels.size()),
        points(params.points),
        depth(params.depth),
        pixel_stride(params.heads * params.depth),
        value_size(params.value_size()),
        heads(params.heads),
        per_entry(params.queries * params.heads),
        value(params.value),
        y(params.y),
        locations(params.locations),
        weights(params.weights),
        value_slices(params.value_batch),
        location_slices(params.locations_batch),
        weight_slices(params.weights_batch),
        y_slices(params.y_batch) {
    if (level_count > kMostLevels)
      throw std::invalid_argument("on a GPU there can be at most 32 levels: use lowering='jax'");
    for (int64_t level = 0; level < level_count; ++level) levels[level] = params.levels[level];
  }

  JAX_CANN_DEVICE Head operator[](int64_t number) const {
    const Divisor::Split place = per_entry.split(number);
    const auto in = [&](const Slices& slices) {
      return slices.of(place.quotient) * per_entry.value() + place.remainder;
    };
    return {value_slices.of(place.quotient) * value_size +
                heads.split(place.remainder).remainder * depth,
            in(location_slices) * level_count * points, in(weight_slices) * level_count * points,
            in(y_slices) * depth};
  }

  JAX_CANN_DEVICE Point point_of(const Head& head, int64_t level, int64_t point) const {
    const float* const at = locations + 2 * (head.locations + level * points + point);
    return {levels[level], Pair(read(at), levels[level].width),
            Pair(read(at + 1), levels[level].height),
            read(weights + head.weights + level * points + point)};
  }

  template <class Body>
  JAX_CANN_DEVICE void for_each_point(const Head& head, const Body& body) const {
    JAX_CANN_UNROLL_BY(1)
    for (int64_t level = 0; level < level_count; ++level) {
      JAX_CANN_UNROLL_BY(1)
      for (int64_t point = 0; point < points; ++point) body(point_of(head, level, point));
    }
  }

  template <int kPack>
  JAX_CANN_DEVICE void fetch(const Head& head, const Point& point, int channel,
                             Values<kPack> (&taps)[4]) const {
    JAX_CANN_UNROLL_ALL
    for (int tap = 0; tap < 4; ++tap) {
      const int64_t pixel = point.pixel_of(tap);
      taps[tap] =
          pixel < 0
              ? Values<kPack>{}
              : widen(load<AnyFloat, kPack>(value, head.value + pixel * pixel_stride + channel));
    }
  }
};

template <int kPack>
struct Forward {
  Heads call;
  Spread spread;

  JAX_CANN_DEVICE void operator()(int64_t thread, int part) const {
    const Head head = call[spread.item(thread)];
    const auto blend = [&](int channel) {
      Values<kPack> sums = {};
      call.for_each_point(head, [&](const Point& point) {
        Values<kPack> taps[4];
        call.fetch(head, point, channel, taps);
        JAX_CANN_UNROLL_ALL
        for (int i = 0; i < 4 * kPack; ++i)
          sums.at[i % kPack] =
              fmaf(taps[i / kPack].at[i % kPack], point.weight_of(i / kPack), sums.at[i % kPack]);
      });
      return sums;
    };
    spread.for_each_pack<1>(thread, part, blend, [&](int channel, const Values<kPack>& sums) {
      store<AnyFloat>(call.y, head.y + channel, sums);
    });
  }
};

template <int kPack>
struct GradValue {
  Heads call;
  Spread spread;

  JAX_CANN_DEVICE void operator()(int64_t thread, int part) const {
    const Head head = call[spread.item(thread)];
    float* const sums = static_cast<float*>(call.value.data) + head.value;
    const auto add = [&](int channel, const Values<kPack>& dy) {
      call.for_each_point(head, [&](const Point& point) {
        JAX_CANN_UNROLL_ALL
        for (int tap = 0; tap < 4; ++tap) {
          Values<kPack> terms;
          JAX_CANN_UNROLL_ALL
          for (int i = 0; i < kPack; ++i) terms.at[i] = dy.at[i] * point.weight_of(tap);
          if (const int64_t pixel = point.pixel_of(tap); pixel >= 0)
            add_atomically(sums + pixel * call.pixel_stride + channel, terms);
        }
      });
    };
    spread.for_each_pack<1>(
        thread, part,
        [&](int channel) { return widen(load<AnyFloat, kPack>(call.y, head.y + channel)); }, add);
  }
};

template <int kPack>
struct GradPoints {
  Heads call;
  Spread spread;
  Divisor points, levels;
  float *location_gradient, *weight_gradient;

  JAX_CANN_DEVICE void operator()(int64_t number, const Team& team) const {
    const Divisor::Split in_level = points.split(number), in_head = levels.split(in_level.quotient);
    const Head head = call[in_head.quotient];
    const Point point = call.point_of(head, in_head.remainder, in_level.remainder);
    const Values<4> dots = team.sum([&](int lane) {
      Values<4> own = {};
      const auto add = [&](int channel, const Values<kPack>& dy) {
        Values<kPack> taps[4];
        call.fetch(head, point, channel, taps);
        JAX_CANN_UNROLL_ALL
        for (int i = 0; i < 4 * kPack; ++i)
          own.at[i / kPack] =
              fmaf(taps[i / kPack].at[i % kPack], dy.at[i % kPack], own.at[i / kPack]);
      };
      spread.for_each_pack<1>(
          lane, 0,
          [&](int channel) { return widen(load<AnyFloat, kPack>(call.y, head.y + channel)); }, add);
      return own;
    });
    team.each([&](int lane) {
      if (lane > 0) return;
      const auto blend = [](const Pair& along, float a, float b) {
        return fmaf(along.weights[1], b, along.weights[0] * a);
      };
      float d[4];
      JAX_CANN_UNROLL_ALL
      for (int tap = 0; tap < 4; ++tap) d[tap] = point.pixel_of(tap) < 0 ? 0 : dots.at[tap];
      const float top = blend(point.x, d[0], d[1]), bottom = blend(point.x, d[2], d[3]);
      weight_gradient[number] = blend(point.y, top, bottom);
      location_gradient[2 * number] =
          blend(point.y, d[1] - d[0], d[3] - d[2]) * point.weight * point.level.width;
      location_gradient[2 * number + 1] = (bottom - top) * point.weight * point.level.height;
    });
  }
};

int64_t heads_in(const Attention& params) {
  return params.y_batch.entries() * params.queries * params.heads;
}

bool has_quads(const Attention& params) {
  return has_packs(params.value, params.depth, 4) && has_packs(params.y, params.depth, 4);
}

template <template <int> class Kernel, int kPack>
void over_heads(const Attention& params, const Stream& stream) {
  const Spread spread(heads_in(params), params.depth, kPack, kWarpLanes);
  for_each_thread(stream, Kernel<kPack>{params, spread}, heads_in(params) << spread.lane_bits(),
                  spread.parts());
}

template <int kPack>
void over_points(const Attention& params, const Stream& stream) {
  const int64_t points = heads_in(params) * params.head_points();
  const Spread spread = Spread(points, params.depth, kPack, kWarpLanes).in_one_part();
  const GradPoints<kPack> kernel = {params,
                                    spread,
                                    Divisor(params.points),
                                    Divisor(params.levels.size()),
                                    params.location_gradient,
                                    params.weight_gradient};
  for_each_team(stream, kernel, points, spread.lane_bits());
}

}  // namespace

void attention_forward(const Attention& params, const Stream& stream) {
  has_quads(params) ? over_heads<Forward, 4>(params, stream)
                    : over_heads<Forward, 1>(params, stream);
}

void attention_grad_value(const Attention& params, const Stream& stream) {
  start_sums(stream, params.value, params.value_batch.slices() * params.value_size());
  has_quads(params) && has_vector_atomics() ? over_heads<GradValue, 4>(params, stream)
                                            : over_heads<GradValue, 1>(params, stream);
}

void attention_grad_points(const Attention& params, const Stream& stream) {
  has_quads(params) ? over_points<4>(params, stream) : over_points<1>(params, stream);
}

}  // namespace jax_cann::cuda
