// y = the weighted sum of each point's taps.
#include "ops/grid_sample/fetch.h"
#include "ops/grid_sample/walk.h"

namespace jax_cann::JAX_CANN_ISA {
namespace {

// A bicubic row of taps is one quad. Transposing the weights to match, once, spares transposing
// the taps of every channel.
template <class S>
JAX_CANN_INLINE void sample_cubic_box(const Planner<S>& planner, const Weights<S>& group,
                                      const float* planes, int64_t plane_stride, int64_t channels,
                                      float* out, int64_t out_stride) {
  Floats weights[S::kTaps];
  JAX_CANN_UNROLL
  for (int tap = 0; tap < S::kTaps; ++tap) weights[tap] = group.weight[tap];
  JAX_CANN_UNROLL
  for (int tap = 0; tap < S::kTaps; tap += 4) transpose_quads(weights + tap);
  const Corners corners(group);
  for (int64_t c = 0; c < channels; ++c, out += out_stride) {
    Floats sums[4] = {};
    for_each_row(
        planner, corners, planes + c * plane_stride, [&](int row, auto at) JAX_CANN_INLINE_LAMBDA {
          JAX_CANN_UNROLL
          for (int k = 0; k < 4; ++k) {
            const Floats quads =
                join_quads([&](int quad) JAX_CANN_INLINE_LAMBDA { return at(4 * quad + k); });
            sums[k] = mul_add(quads, weights[4 * row + k], sums[k]);
          }
        });
    prefetch(out, kStreamAhead);
    store(out, sum_quads(sums));
  }
}

// Channels first: each lane is a point.
template <class S, class T>
void sample_planes(const Planner<S>& planner, const Weights<S>* groups, int64_t group_count,
                   const T* planes, int64_t plane_stride, int64_t channels, float* out,
                   int64_t out_stride) {
  for (int64_t g = 0; g < group_count; ++g) {
    const Weights<S>& group = groups[g];
    if constexpr (S::kWidth == 4 && std::is_same_v<T, float>) {
      if (group.is_box) {
        sample_cubic_box(planner, group, planes, plane_stride, channels, out + g * kLanes,
                         out_stride);
        continue;
      }
    }
    with_fetcher(planner, group, [&](auto fetch) JAX_CANN_INLINE_LAMBDA {
      for (int64_t c = 0; c < channels; ++c) {
        Floats sum = {};
        fetch(planes + c * plane_stride, [&](int tap, Floats values) JAX_CANN_INLINE_LAMBDA {
          values = zero_outside(group.pixel[tap], values);
          sum = S::kTaps == 1 ? values : mul_add(values, group.weight[tap], sum);
        });
        prefetch(out + c * out_stride + g * kLanes, kStreamAhead);
        store(out + c * out_stride + g * kLanes, sum);
      }
    });
  }
}

template <class S>
void tile_from_planes(const Planner<S>& planner, const Weights<S>* groups, const Source& x,
                      const Image& y, const Region& tile) {
  const int64_t points = tile.points.size();
  const bool in_place = y.data.dtype == DType::kFloat32 && y.is_planar() && points % kLanes == 0;
  alignas(Floats) float stage[kPlanesPerPass * S::kTilePoints];
  for (int64_t c = 0; c < tile.channels.end; c += kPlanesPerPass) {
    const Range channels = tile.channels.from(c, kPlanesPerPass);
    float* out = in_place ? static_cast<float*>(y.at(c, tile.points.begin).data) : stage;
    with_type(x.at(c, 0), [&](const auto* planes) {
      sample_planes(planner, groups, ceil_div(points, kLanes), planes, x.channel_stride,
                    channels.size(), out, in_place ? y.channel_stride : S::kTilePoints);
    });
    if (!in_place) write_planes(y, {channels, tile.points}, stage, S::kTilePoints);
  }
}

// Channels last: each lane is a channel. Samples kVectors vectors of the `channels` that remain.
template <int kVectors, class S, class T>
void sample_rows(const Weights<S>* groups, int64_t points, const T* rows, const Source& x,
                 int64_t channels, float* out, int64_t out_stride) {
  const int64_t stride = x.point_stride;
  const uint32_t safe_pixels = x.safe_pixels;
  for (int64_t first = 0; first < points; first += kLanes, ++groups) {
    const int64_t lanes = least(kLanes, points - first);
    for (int64_t lane = 0; lane < lanes; ++lane, out += out_stride) {
      Floats sums[kVectors] = {};
      prefetch_run(out, 2 * kLanes * out_stride, kVectors * kLanes);
      if (first + kLanes < points) prefetch_taps(groups[1], lane, rows, stride, kVectors * kLanes);
      JAX_CANN_UNROLL
      for (int tap = 0; tap < S::kTaps; ++tap) {
        const int32_t pixel = groups->pixel[tap][lane];
        const auto add = [&](int64_t readable) JAX_CANN_INLINE_LAMBDA {
          const T* row = rows + pixel * stride;
          const Floats weight = splat(groups->weight[tap][lane]);
          JAX_CANN_UNROLL
          for (int v = 0; v < kVectors; ++v) {
            const Floats values =
                load_first(row + v * kLanes, v < kVectors - 1 ? kLanes : readable);
            sums[v] = S::kTaps == 1 ? values : mul_add(values, weight, sums[v]);
          }
        };
        if (__builtin_expect(static_cast<uint32_t>(pixel) < safe_pixels, true)) {
          add(kLanes);
        } else if (pixel >= 0) {
          add(channels - (kVectors - 1) * kLanes);
        }
      }
      JAX_CANN_UNROLL
      for (int v = 0; v < kVectors; ++v) store(out + v * kLanes, sums[v]);
    }
  }
}

// Covers `channels` with as few passes over the plan as there are registers for.
template <int kVectors, class S, class T>
void sample_all_rows(const Weights<S>* groups, int64_t points, const T* rows, const Source& x,
                     int64_t channels, float* out, int64_t out_stride) {
  int64_t c = 0;
  for (; channels - c > (kVectors - 1) * kLanes; c += kVectors * kLanes) {
    sample_rows<kVectors>(groups, points, rows + c, x, channels - c, out + c, out_stride);
  }
  if constexpr (kVectors > 1) {
    if (c >= channels) return;
    sample_all_rows<kVectors / 2>(groups, points, rows + c, x, channels - c, out + c, out_stride);
  }
}

template <class S>
void tile_from_rows(const Weights<S>* groups, const Source& x, const Image& y, const Region& tile) {
  const bool in_place =
      y.data.dtype == DType::kFloat32 && !y.is_planar() && tile.channels.size() % kLanes == 0;
  alignas(Floats) float stage[kChannelsPerStage * S::kTilePoints + kTileSlack];
  for (int64_t c = 0; c < tile.channels.end; c += kChannelsPerStage) {
    const Range channels = tile.channels.from(c, kChannelsPerStage);
    float* out = in_place ? static_cast<float*>(y.at(c, tile.points.begin).data) : stage;
    const int64_t stride = in_place ? y.point_stride : round_up(channels.size(), kLanes);
    with_type(x.at(c, 0), [&](const auto* rows) {
      sample_all_rows<least(8, kChannelsPerStage / kLanes)>(groups, tile.points.size(), rows, x,
                                                            channels.size(), out, stride);
    });
    if (!in_place) write_rows(y, {channels, tile.points}, stage, stride);
  }
}

template <class S>
void forward(const GridSample& params, const Workers& workers) {
  const Planner<S> planner(params);
  for_each_tile(params, planner, workers, [&](const Source& x, int64_t entry, Range points) {
    Weights<S> groups[S::kTileGroups];
    planner.plan(entry, points, groups);
    const Region tile = {{0, params.channels}, points};
    if (x.is_planar()) {
      tile_from_planes(planner, groups, x, y_of(params, entry), tile);
    } else {
      tile_from_rows(groups, x, y_of(params, entry), tile);
    }
  });
}

}  // namespace

void grid_sample_forward(const GridSample& params, const Workers& workers) {
  with_stencil(params, [&](auto stencil) { forward<decltype(stencil)>(params, workers); });
}

}  // namespace jax_cann::JAX_CANN_ISA
