// Picks a kernel's stencil, element type and pack, and how its threads share the channels.
#pragma once

#include "cuda/spread.h"
#include "ops/grid_sample/cuda/plan.h"

namespace jax_cann::cuda {

inline int64_t items_of(const GridSample& params) {
  return params.grid_batch.entries() * params.points;
}

inline Spread spread_of(const GridSample& params, int pack) {
  // In planes, lanes are neighbouring points. Eight packs of a row are a cache line.
  const int64_t most_lanes = params.x_channel_last != params.y_channel_last
                                 ? lanes_beside_planes(params.y.dtype)
                             : params.x_channel_last ? 8
                                                     : 1;
  return Spread(items_of(params), params.channels, pack, most_lanes);
}

inline bool has_packs(const GridSample& params, int pack) {
  return params.x_channel_last && has_packs(params.x, params.channels, pack) &&
         has_packs(params.y, params.channels, pack);
}

// For the kernels that read x: launches the one for its type and layout. Mixed types and the 64
// taps of bicubic volumes are rare, and get one slower kernel for each stencil.
template <template <class, class, int> class Kernel, class S>
void launch_on_x(const GridSample& params, const Stream& stream) {
  if constexpr (S::kTaps <= 16) {
    if (params.x.dtype == params.y.dtype) {
      return with_type(params.x, [&](auto* x) {
        using T = std::decay_t<decltype(*x)>;
        constexpr int kPack = kPackBytes / sizeof(T);
        has_packs(params, kPack) ? Kernel<S, T, kPack>::launch(params, stream)
                                 : Kernel<S, T, 1>::launch(params, stream);
      });
    }
  }
  Kernel<S, AnyFloat, 1>::launch(params, stream);
}

}  // namespace jax_cann::cuda
