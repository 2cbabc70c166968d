// The gradient in the grid. Each tap first gets its dot product with dy over the channels, so the
// slopes are applied once per point, not once per channel.
#include "ops/grid_sample/fetch.h"
#include "ops/grid_sample/walk.h"

namespace jax_cann::JAX_CANN_ISA {
namespace {

template <class S>
using Dots = Floats[S::kTaps];

template <class S, class T>
void dot_planes(const Planner<S>& planner, const Slopes<S>* groups, int64_t group_count,
                const T* planes, int64_t plane_stride, int64_t channels, const float* dy,
                int64_t dy_stride, Dots<S>* dots) {
  for (int64_t g = 0; g < group_count; ++g) {
    with_fetcher(planner, groups[g], [&](auto fetch) JAX_CANN_INLINE_LAMBDA {
      Dots<S> sums;
      JAX_CANN_UNROLL
      for (int tap = 0; tap < S::kTaps; ++tap) sums[tap] = dots[g][tap];
      for (int64_t c = 0; c < channels; ++c) {
        prefetch(dy + c * dy_stride + g * kLanes, kStreamAhead);
        const Floats upstream = load(dy + c * dy_stride + g * kLanes);
        fetch(planes + c * plane_stride, [&](int tap, Floats values) JAX_CANN_INLINE_LAMBDA {
          sums[tap] = mul_add(values, upstream, sums[tap]);
        });
      }
      JAX_CANN_UNROLL
      for (int tap = 0; tap < S::kTaps; ++tap) dots[g][tap] = sums[tap];
    });
  }
}

template <class S>
void dots_from_planes(const Planner<S>& planner, const Slopes<S>* groups, const Source& x,
                      const Image& dy, const Region& tile, Dots<S>* dots) {
  const int64_t points = tile.points.size();
  const bool in_place = dy.data.dtype == DType::kFloat32 && dy.is_planar() && points % kLanes == 0;
  alignas(Floats) float stage[kPlanesPerPass * S::kTilePoints];
  for (int64_t c = 0; c < tile.channels.end; c += kPlanesPerPass) {
    const Range channels = tile.channels.from(c, kPlanesPerPass);
    if (!in_place) read_planes(dy, {channels, tile.points}, stage, S::kTilePoints);
    const float* upstream =
        in_place ? static_cast<float*>(dy.at(c, tile.points.begin).data) : stage;
    with_type(x.at(c, 0), [&](const auto* planes) {
      dot_planes(planner, groups, ceil_div(points, kLanes), planes, x.channel_stride,
                 channels.size(), upstream, in_place ? dy.channel_stride : S::kTilePoints, dots);
    });
  }
}

template <class S, class T>
void dot_rows(const Slopes<S>* groups, int64_t points, const T* rows, const Source& x,
              int64_t channels, const float* dy, int64_t dy_stride, Dots<S>* dots) {
  constexpr int kAtOnce = 4;
  const int64_t stride = x.point_stride, whole = channels / kLanes * kLanes;
  const uint32_t safe_pixels = x.safe_pixels;
  const Mask in_tail = lane_numbers() < static_cast<int32_t>(channels - whole);
  for (int64_t g = 0; g * kLanes < points; ++g) {
    for (int first_tap = 0; first_tap < S::kTaps; first_tap += kAtOnce) {
      uint32_t pixels[kAtOnce][kLanes];
      JAX_CANN_UNROLL
      for (int k = 0; k < kAtOnce; ++k) {
        write_as(pixels[k], max(groups[g].pixel[first_tap + k], Ints{}));
      }
      Floats products[kAtOnce][kLanes];
      for (int lane = 0; lane < kLanes; ++lane) {
        const float* upstream = dy + least(g * kLanes + lane, points - 1) * dy_stride;
        if (first_tap == 0 && (g + 1) * kLanes < points) {
          prefetch_taps(groups[g + 1], lane, rows, stride, channels);
        }
        const T* row[kAtOnce];
        JAX_CANN_UNROLL
        for (int k = 0; k < kAtOnce; ++k) row[k] = rows + pixels[k][lane] * stride;
        Floats sums[kAtOnce] = {};
        for (int64_t c = 0; c < whole; c += kLanes) {
          const Floats factor = load(upstream + c);
          JAX_CANN_UNROLL
          for (int k = 0; k < kAtOnce; ++k) sums[k] = mul_add(load(row[k] + c), factor, sums[k]);
        }
        if (whole < channels) {
          const Floats factor = load(upstream + whole);
          JAX_CANN_UNROLL
          for (int k = 0; k < kAtOnce; ++k) {
            const Floats values = __builtin_expect(pixels[k][lane] < safe_pixels, true)
                                      ? load(row[k] + whole)
                                      : load_first(row[k] + whole, channels - whole);
            sums[k] += keep_where(in_tail, values * factor);
          }
        }
        JAX_CANN_UNROLL
        for (int k = 0; k < kAtOnce; ++k) products[k][lane] = sums[k];
      }
      for (int k = 0; k < kAtOnce; ++k) dots[g][first_tap + k] += sum_each(products[k]);
    }
  }
}

template <class S>
void dots_from_rows(const Slopes<S>* groups, const Source& x, const Image& dy, const Region& tile,
                    Dots<S>* dots) {
  const bool in_place =
      dy.data.dtype == DType::kFloat32 && !dy.is_planar() && tile.channels.size() % kLanes == 0;
  alignas(Floats) float stage[kChannelsPerStage * S::kTilePoints + kTileSlack];
  for (int64_t c = 0; c < tile.channels.end; c += kChannelsPerStage) {
    const Range channels = tile.channels.from(c, kChannelsPerStage);
    const int64_t stride = in_place ? dy.point_stride : round_up(channels.size(), 4);
    if (!in_place) read_rows(dy, {channels, tile.points}, stage, stride);
    const float* upstream =
        in_place ? static_cast<float*>(dy.at(c, tile.points.begin).data) : stage;
    with_type(x.at(c, 0), [&](const auto* rows) {
      dot_rows(groups, tile.points.size(), rows, x, channels.size(), upstream, stride, dots);
    });
  }
}

// The gradient of each coordinate, from the dot products.
template <class S>
JAX_CANN_INLINE void apply_slopes(const Slopes<S>& group, const Dots<S>& dots,
                                  Floats (&gradient)[S::kAxes]) {
  Dots<S> inside;
  JAX_CANN_UNROLL
  for (int tap = 0; tap < S::kTaps; ++tap) inside[tap] = zero_outside(group.pixel[tap], dots[tap]);
  const Mask live = touches_image(group);
  JAX_CANN_UNROLL
  for (int axis = 0; axis < S::kAxes; ++axis) {
    Floats along[S::kWidth] = {};
    JAX_CANN_UNROLL
    for (int tap = 0; tap < S::kTaps; ++tap) {
      Floats weight = splat(1.0f);
      JAX_CANN_UNROLL
      for (int other = 0; other < S::kAxes; ++other) {
        if (other != axis) weight *= group.weight[other][S::place(tap, other)];
      }
      along[S::place(tap, axis)] = mul_add(inside[tap], weight, along[S::place(tap, axis)]);
    }
    // The slopes add up to 0, so differences serve as well, and a flat region gives exactly 0.
    Floats sum = {};
    JAX_CANN_UNROLL
    for (int k = 1; k < S::kWidth; ++k)
      sum = mul_add(along[k] - along[0], group.slope[axis][k], sum);
    gradient[axis] = keep_where(live & (group.rate[axis] != 0), sum * group.rate[axis]);
  }
}

template <class S>
void grad_grid(const GridSample& params, const Workers& workers) {
  const Planner<S> planner(params);
  for_each_tile(params, planner, workers, [&](const Source& x, int64_t entry, Range points) {
    const int64_t group_count = ceil_div(points.size(), kLanes);
    Slopes<S> groups[S::kTileGroups];
    planner.plan(entry, points, groups);

    Dots<S> dots[S::kTileGroups];
    std::memset(dots, 0, group_count * sizeof dots[0]);
    const Region tile = {{0, params.channels}, points};
    if (x.is_planar()) {
      dots_from_planes(planner, groups, x, y_of(params, entry), tile, dots);
    } else {
      dots_from_rows(groups, x, y_of(params, entry), tile, dots);
    }

    const int64_t count = points.size() * S::kAxes;
    const Elements out = params.grid_gradient + (entry * params.points + points.begin) * S::kAxes;
    with_type(out, [&](auto* data) {
      for (int64_t g = 0; g < group_count; ++g) {
        Floats gradient[S::kAxes];
        apply_slopes(groups[g], dots[g], gradient);
        zip(gradient);
        JAX_CANN_UNROLL
        for (int i = 0; i < S::kAxes; ++i) {
          const int64_t at = (g * S::kAxes + i) * kLanes;
          prefetch(data, at + kStreamAhead * S::kAxes);
          if (at < count) store_first(data + at, gradient[i], count - at);
        }
      }
    });
  });
}

}  // namespace

void grid_sample_grad_grid(const GridSample& params, const Workers& workers) {
  with_stencil(params, [&](auto stencil) {
    using S = decltype(stencil);
    if constexpr (S::kWidth > 1) grad_grid<S>(params, workers);
  });
}

}  // namespace jax_cann::JAX_CANN_ISA
