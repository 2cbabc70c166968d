// The gradient in the grid. Each tap first gets its dot product with dy over the channels, so the
// slopes are applied once per point, not once per channel.
#include "ops/grid_sample/quads.h"

namespace jax_cann::JAX_CANN_ISA {
namespace {

template <class S>
using Dots = Floats[S::kTaps];

template <class S, class T>
__attribute__((noinline)) void dot_planes(const Planner<S>& planner, const Slopes<S>* groups,
                                          int64_t points, const T* planes, int64_t plane_stride,
                                          int64_t channels, const View dy, Dots<S>* dots) {
  const T* const end = planes + channels * plane_stride;
  for (int64_t first = 0; first < points; first += kLanes, ++groups, ++dots) {
    with_fetcher<false>(planner, *groups, [&](auto fetch, auto) JAX_CANN_INLINE_LAMBDA {
      Dots<S> sums;
      JAX_CANN_UNROLL
      for (int tap = 0; tap < S::kTaps; ++tap) sums[tap] = (*dots)[tap];
      const float* source = dy.data + first;
      const T* plane = planes;
      do {
        prefetch(source, kStreamAhead);
        const Floats upstream = load(source);
        fetch(plane, [&](int tap, Floats values) JAX_CANN_INLINE_LAMBDA {
          sums[tap] = mul_add(values, upstream, sums[tap]);
        });
        source += dy.stride;
      } while ((plane += plane_stride) != end);
      JAX_CANN_UNROLL
      for (int tap = 0; tap < S::kTaps; ++tap) (*dots)[tap] = sums[tap];
    });
  }
}

template <class S>
void dots_from_planes(const Planner<S>& planner, const Slopes<S>* groups, const Source& x,
                      const Image& dy, const Region& tile, Dots<S>* dots) {
  alignas(Floats) float stage[kPlanesPerPass * S::kTilePoints];
  for (int64_t c = 0; c < tile.channels.end; c += kPlanesPerPass) {
    const Region part = {tile.channels.from(c, kPlanesPerPass), tile.points};
    const View upstream = planes_of(dy, part, stage, S::kTilePoints);
    if (upstream.is_staged) read_planes(dy, part, stage, upstream.stride);
    with_type(x.at(c, 0), [&](const auto* planes) {
      dot_planes(planner, groups, tile.points.size(), planes, x.channel_stride,
                 part.channels.size(), upstream, dots);
    });
  }
}

template <class S, class T>
__attribute__((noinline)) void dot_rows(const Slopes<S>* groups, int64_t points, const T* rows,
                                        const Source& x, int64_t channels, const float* dy,
                                        int64_t dy_stride, Dots<S>* dots) {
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

template <class S, class T>
void dot_narrow_rows(const Planner<S>& planner, const Slopes<S>* groups, int64_t points,
                     const T* rows, const Source& x, const View dy, Dots<S>* dots) {
  const QuadFetcher<S, T> quads(planner, rows, x);
  const Mask is_channel = (lane_numbers() & 3) < static_cast<int32_t>(x.point_stride);
  for (int64_t first = 0; first < points; first += kLanes, ++groups, ++dots) {
    const float* source = dy.data + first * dy.stride;
    if (!quads.can_fetch(*groups)) {
      dot_rows(groups, kLanes, rows, x, x.point_stride, source, dy.stride, dots);
      continue;
    }
    Floats upstream[4];
    JAX_CANN_UNROLL
    for (int k = 0; k < 4; ++k) {
      upstream[k] = join_quads(
          [&](int quad) JAX_CANN_INLINE_LAMBDA { return source + (4 * quad + k) * dy.stride; });
    }
    quads.fetch(*groups, [&](int tap, Floats* values) JAX_CANN_INLINE_LAMBDA {
      JAX_CANN_UNROLL
      for (int k = 0; k < 4; ++k) values[k] = keep_where(is_channel, values[k] * upstream[k]);
      (*dots)[tap] = sum_quads(values);
    });
  }
}

template <class S>
void dots_from_rows(const Planner<S>& planner, const Slopes<S>* groups, const Source& x,
                    const Image& dy, const Region& tile, Dots<S>* dots) {
  alignas(Floats) float stage[kChannelsPerStage * S::kTilePoints + kTileSlack];
  if (has_narrow_rows(x)) {
    const View upstream = staged_rows(dy, tile, stage);
    read_rows(dy, tile, stage, upstream.stride);
    return with_type(x.data, [&](const auto* rows) {
      dot_narrow_rows(planner, groups, tile.points.size(), rows, x, upstream, dots);
    });
  }
  for (int64_t c = 0; c < tile.channels.end; c += kChannelsPerStage) {
    const Region part = {tile.channels.from(c, kChannelsPerStage), tile.points};
    const View upstream = rows_of(dy, part, stage);
    if (upstream.is_staged) read_rows(dy, part, stage, upstream.stride);
    with_type(x.at(c, 0), [&](const auto* rows) {
      dot_rows(groups, tile.points.size(), rows, x, part.channels.size(), upstream.data,
               upstream.stride, dots);
    });
  }
}

// The gradient of each coordinate, from the dot products.
template <bool kIsInterior, class S>
JAX_CANN_INLINE void apply_slopes(const Slopes<S>& group, const Dots<S>& dots,
                                  Floats (&gradient)[S::kAxes]) {
  Dots<S> inside;
  JAX_CANN_UNROLL
  for (int tap = 0; tap < S::kTaps; ++tap)
    inside[tap] = kIsInterior ? dots[tap] : zero_outside(group.pixel[tap], dots[tap]);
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
    sum *= group.rate[axis];
    gradient[axis] =
        kIsInterior ? sum : keep_where(touches_image(group) & (group.rate[axis] != 0), sum);
  }
}

template <class S>
void grad_grid(const GridSample& params, const Workers& workers) {
  const Planner<S> planner(params);
  for_each_tile(params, planner, workers, [&](const Source& x, int64_t entry, Range points) {
    const int64_t group_count = ceil_div(points.size(), kLanes);
    Slopes<S> groups[S::kTileGroups];
    Dots<S> dots[S::kTileGroups];
    std::memset(dots, 0, group_count * sizeof dots[0]);
    const Region tile = {{0, params.channels}, points};
    if (x.is_planar()) {
      planner.template plan<true>(entry, points, groups);
      dots_from_planes(planner, groups, x, y_of(params, entry), tile, dots);
    } else {
      planner.template plan<false>(entry, points, groups);
      dots_from_rows(planner, groups, x, y_of(params, entry), tile, dots);
    }

    const int64_t count = points.size() * S::kAxes;
    const Elements out = params.grid_gradient + (entry * params.points + points.begin) * S::kAxes;
    for (int64_t g = 0; g < group_count; ++g) {
      Floats gradient[S::kAxes];
      if (groups[g].is_interior()) {
        apply_slopes<true>(groups[g], dots[g], gradient);
      } else {
        apply_slopes<false>(groups[g], dots[g], gradient);
      }
      zip(gradient);
      with_type(out, [&](auto* data) JAX_CANN_INLINE_LAMBDA {
        JAX_CANN_UNROLL
        for (int i = 0; i < S::kAxes; ++i) {
          const int64_t at = (g * S::kAxes + i) * kLanes;
          prefetch(data, at + kStreamAhead * S::kAxes);
          if (at < count) store_first(data + at, gradient[i], count - at);
        }
      });
    }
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
