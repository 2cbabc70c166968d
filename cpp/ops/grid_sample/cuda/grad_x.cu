// Adds each point's dy to its taps with atomics, in float32 whatever the type of dy.
#include "cuda/kernels.h"
#include "ops/grid_sample/cuda/dispatch.h"

namespace jax_cann::cuda {
namespace {

template <class S, int kPack>
struct GradX {
  Sampling call;
  Spread spread;

  JAX_CANN_DEVICE void operator()(int64_t thread, int part) const {
    const Plan<S> plan(call, spread.item(thread));
    const auto scatter = [&](int channel, const Pack<float, kPack>& dy) {
      JAX_CANN_UNROLL_ALL
      for (int tap = 0; tap < S::kTaps; ++tap) {
        Values<kPack> terms;
        JAX_CANN_UNROLL_ALL
        for (int i = 0; i < kPack; ++i) terms.at[i] = dy.at[i] * plan.weight(tap);
        float* const sums = static_cast<float*>(plan.in_x(tap, channel).data);
        if (plan.is_inside(tap)) add_atomically(sums, terms);
      }
    };
    spread.for_each_pack<Fetched<S, float, kPack>::kAtOnce>(
        thread, part, [&](int channel) { return plan.template load_y<AnyFloat, kPack>(channel); },
        scatter);
  }

  static void launch(const GridSample& params, const Stream& stream) {
    const Spread spread = spread_of(params, kPack);
    for_each_thread(stream, GradX{params, spread}, items_of(params) << spread.lane_bits(),
                    spread.parts());
  }
};

}  // namespace

void grid_sample_grad_x(const GridSample& params, const Stream& stream) {
  start_sums(stream, params.x, params.x_batch.slices() * params.pixels * params.channels);
  with_stencil<Stencil>(params, [&](auto stencil) {
    using S = decltype(stencil);
    if constexpr (S::kTaps <= 16) {
      if (has_packs(params, 4) && has_vector_atomics()) return GradX<S, 4>::launch(params, stream);
    }
    GradX<S, 1>::launch(params, stream);
  });
}

}  // namespace jax_cann::cuda
