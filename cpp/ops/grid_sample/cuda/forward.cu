#include "cuda/kernels.h"
#include "ops/grid_sample/cuda/dispatch.h"

namespace jax_cann::cuda {
namespace {

template <class S, class T, int kPack>
struct Forward {
  Sampling call;
  Spread spread;

  JAX_CANN_DEVICE void operator()(int64_t thread, int part) const {
    const Plan<S> plan(call, spread.item(thread));
    using Taps = Fetched<S, T, kPack>;
    const auto blend = [&](int channel, const Taps& fetched) {
      Values<kPack> sums = {};
      JAX_CANN_UNROLL_ALL
      for (int tap = 0; tap < S::kTaps; ++tap) {
        const Values<kPack> values = widen(fetched.taps[tap]);
        JAX_CANN_UNROLL_ALL
        for (int i = 0; i < kPack; ++i) {
          const float sum =
              S::kTaps == 1 ? values.at[i] : fmaf(values.at[i], plan.weight(tap), sums.at[i]);
          sums.at[i] = plan.is_inside(tap) ? sum : sums.at[i];
        }
      }
      plan.template store_y<T>(channel, sums);
    };
    spread.for_each_pack<Taps::kAtOnce>(
        thread, part, [&](int channel) { return plan.template fetch<T, kPack>(channel); }, blend);
  }

  static void launch(const GridSample& params, const Stream& stream) {
    const Spread spread = spread_of(params, kPack);
    for_each_thread(stream, Forward{params, spread}, items_of(params) << spread.lane_bits(),
                    spread.parts());
  }
};

}  // namespace

void grid_sample_forward(const GridSample& params, const Stream& stream) {
  with_stencil<Stencil>(
      params, [&](auto stencil) { launch_on_x<Forward, decltype(stencil)>(params, stream); });
}

}  // namespace jax_cann::cuda
