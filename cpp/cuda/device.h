// A kernel is a value with a call operator that does the work of one thread, team or block. nvcc
// builds it on gpu.h. The tests build the same source on a header that loops over the launch.
//
// A team is up to 32 lanes of a warp, and a block is 1,024 lanes. All of their lanes run the
// operator with the same values, and differ only inside the functions that they hand to `each`,
// `sum`, `ballot` and `largest`. Memory is written only there.
#pragma once

#include <cstdint>
#include <stdexcept>

#include "base/dtype.h"
#include "base/integers.h"
#include "cuda/stream.h"

namespace jax_cann::cuda {

constexpr int kWarpLanes = 32;
constexpr int kBlockLanes = 1024;
#if defined(JAX_CANN_SANITIZE)
constexpr int64_t kThreadsToFillGpu = 1 << 9;  // so that small calls go every way
#else
// About as many as an H100 runs at once: 132 multiprocessors of 2,048.
constexpr int64_t kThreadsToFillGpu = 1 << 18;
#endif

// Neighbours that one instruction loads or stores. A misaligned one is a fault.
template <class T, int kSize>
struct alignas(sizeof(T) * kSize) Pack {
  T at[kSize];
};

template <int kSize>
struct Values {
  float at[kSize];
};

}  // namespace jax_cann::cuda

#if defined(__CUDACC__)
#include "cuda/gpu.h"
#else
#include "gpu_on_host.h"
#endif
