// The gradient of each coordinate, from each tap's dot product with dy over the channels. A team
// has each point, and adds its lanes' parts in a fixed order.
#include "cuda/kernels.h"
#include "ops/grid_sample/cuda/dispatch.h"

namespace jax_cann::cuda {
namespace {

// In pixels.
template <class S>
JAX_CANN_DEVICE Values<S::kAxes> apply_slopes(const Plan<S>& plan, const float (&dots)[S::kTaps]) {
  Values<S::kAxes> gradient = {};
  JAX_CANN_UNROLL_ALL
  for (int axis = 0; axis < S::kAxes; ++axis) {
    float along[S::kWidth] = {};
    JAX_CANN_UNROLL_ALL
    for (int tap = 0; tap < S::kTaps; ++tap) {
      float& sum = along[S::place(tap, axis)];
      sum = fmaf(plan.is_inside(tap) ? dots[tap] : 0, plan.weight(tap, axis), sum);
    }
    // The slopes add up to 0, so differences serve as well, and a flat region gives exactly 0.
    JAX_CANN_UNROLL_ALL
    for (int k = 1; k < S::kWidth; ++k)
      gradient.at[axis] = fmaf(along[k] - along[0], plan.slopes[axis][k], gradient.at[axis]);
  }
  return gradient;
}

template <class S, class T, int kPack>
struct GradGrid {
  struct Loaded {
    Stored<T, kPack> dy;
    Fetched<S, T, kPack> x;
  };

  Sampling call;
  Spread spread;
  Elements result;

  JAX_CANN_DEVICE void operator()(int64_t item, const Team& team) const {
    const Plan<S> plan(call, item);
    const Values<S::kAxes> in_pixels = team.sum([&](int lane) {
      float dots[S::kTaps] = {};
      const auto load = [&](int channel) {
        return Loaded{plan.template load_y<T, kPack>(channel),
                      plan.template fetch<T, kPack>(channel)};
      };
      const auto add = [&](int, const Loaded& loaded) {
        const Values<kPack> dy = widen(loaded.dy);
        JAX_CANN_UNROLL_ALL
        for (int tap = 0; tap < S::kTaps; ++tap) {
          const Values<kPack> values = widen(loaded.x.taps[tap]);
          JAX_CANN_UNROLL_ALL
          for (int i = 0; i < kPack; ++i) dots[tap] = fmaf(values.at[i], dy.at[i], dots[tap]);
        }
      };
      spread.for_each_pack<Fetched<S, T, kPack>::kAtOnce>(lane, 0, load, add);
      return apply_slopes(plan, dots);
    });
    team.each([&](int lane) {
      if (lane > 0) return;
      JAX_CANN_UNROLL_ALL
      for (int axis = 0; axis < S::kAxes; ++axis) {
        // Adding 0 turns -0 into 0.
        const float gradient =
            plan.rates[axis] == 0 ? 0 : fmaf(in_pixels.at[axis], plan.rates[axis], 0);
        store<AnyFloat, 1>(result, item * S::kAxes + axis, {gradient});
      }
    });
  }

  static void launch(const GridSample& params, const Stream& stream) {
    const Spread spread = spread_of(params, kPack).in_one_part();
    for_each_team(stream, GradGrid{params, spread, params.grid_gradient}, items_of(params),
                  spread.lane_bits());
  }
};

}  // namespace

void grid_sample_grad_grid(const GridSample& params, const Stream& stream) {
  with_stencil<Stencil>(params, [&](auto stencil) {
    using S = decltype(stencil);
    if constexpr (S::kWidth > 1) launch_on_x<GradGrid, S>(params, stream);
  });
}

}  // namespace jax_cann::cuda
