// All that only a GPU can run: launches, shuffles, shared memory, atomics and conversions.
// Include cuda/device.h instead.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include <string>
#include <type_traits>

#define JAX_CANN_DEVICE __device__ __forceinline__
#define JAX_CANN_DEVICE_RARELY inline __device__ __noinline__
#define JAX_CANN_PRAGMA(text) _Pragma(#text)
#define JAX_CANN_UNROLL_BY(times) JAX_CANN_PRAGMA(unroll times)
#define JAX_CANN_UNROLL_ALL _Pragma("unroll")

namespace jax_cann::cuda {

JAX_CANN_DEVICE float widen(Float16 a) {
  return __half2float(__ushort_as_half(static_cast<uint16_t>(a)));
}
JAX_CANN_DEVICE float widen(BFloat16 a) { return __uint_as_float(static_cast<uint32_t>(a) << 16); }
JAX_CANN_DEVICE void round_into(Float16& to, float a) {
  to = Float16{__half_as_ushort(__float2half_rn(a))};
}
JAX_CANN_DEVICE void round_into(BFloat16& to, float a) {
  to = BFloat16{__bfloat16_as_ushort(__float2bfloat16_rn(a))};
}

JAX_CANN_DEVICE uint32_t bits_of(float a) { return __float_as_uint(a); }
JAX_CANN_DEVICE uint64_t high_product(uint64_t a, uint64_t b) { return __umul64hi(a, b); }
JAX_CANN_DEVICE int count_ones(uint32_t a) { return __popc(a); }
JAX_CANN_DEVICE int lowest_one(uint32_t a) { return __ffs(a) - 1; }

template <class T>
using BitsLike = std::conditional_t<
    sizeof(T) == 16, uint4,
    std::conditional_t<sizeof(T) == 8, uint2,
                       std::conditional_t<sizeof(T) == 4, uint32_t,
                                          std::conditional_t<sizeof(T) == 2, uint16_t, uint8_t>>>>;

// Of memory that the kernel never writes, so that loads can be issued ahead of earlier stores.
template <class T>
JAX_CANN_DEVICE T read(const T* source) {
  const BitsLike<T> bits = __ldg(reinterpret_cast<const BitsLike<T>*>(source));
  T value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

template <class T>
JAX_CANN_DEVICE void write(T* destination, const T& value) {
  BitsLike<T> bits;
  memcpy(&bits, &value, sizeof value);
  if constexpr (sizeof(T) > 4) {
    // nvcc may split a plain store, to merge it with the narrower ones of another branch.
    __stwb(reinterpret_cast<BitsLike<T>*>(destination), bits);
  } else {
    *reinterpret_cast<BitsLike<T>*>(destination) = bits;
  }
}

JAX_CANN_DEVICE void add_atomically(float* sum, Values<1> term) { atomicAdd(sum, term.at[0]); }

// `sums` is aligned to 16 bytes.
JAX_CANN_DEVICE void add_atomically(float* sums, Values<4> terms) {
#if __CUDA_ARCH__ >= 900
  atomicAdd(reinterpret_cast<float4*>(sums), {terms.at[0], terms.at[1], terms.at[2], terms.at[3]});
#else
  for (int i = 0; i < 4; ++i) atomicAdd(sums + i, terms.at[i]);
#endif
}

class Team {
 public:
  JAX_CANN_DEVICE explicit Team(int lanes)
      : lanes_(lanes),
        lane_(threadIdx.x & (lanes - 1)),
        members_(~0u >> (kWarpLanes - lanes) << (threadIdx.x % kWarpLanes - lane_)) {}

  template <class Body>
  JAX_CANN_DEVICE void each(const Body& body) const {
    body(lane_);
  }

  // Of the `Values` that the lanes return.
  template <class Body>
  JAX_CANN_DEVICE auto sum(const Body& body) const {
    auto sums = body(lane_);
    for (int apart = lanes_ / 2; apart > 0; apart /= 2) {
      JAX_CANN_UNROLL_ALL
      for (float& value : sums.at) value += __shfl_xor_sync(members_, value, apart);
    }
    return sums;
  }

  // Bit i is lane i's answer. The team must be a whole warp.
  template <class Body>
  JAX_CANN_DEVICE uint32_t ballot(const Body& body) const {
    return __ballot_sync(~0u, body(lane_));
  }

 private:
  int lanes_;
  int lane_;
  uint32_t members_;
};

class Block {
 public:
  // A value in each lane's registers.
  template <class T>
  struct Own {
    T value;
    JAX_CANN_DEVICE T& operator[](int) { return value; }
  };

  template <class Body>
  JAX_CANN_DEVICE void each(const Body& body) const {
    body(static_cast<int>(threadIdx.x));
  }

  template <class Body>
  JAX_CANN_DEVICE uint64_t largest(const Body& body) const {
    static_assert(kBlockLanes == kWarpLanes * kWarpLanes);
    __shared__ uint64_t of_warps[kWarpLanes];
    const uint64_t own = largest_in_warp(body(static_cast<int>(threadIdx.x)));
    // Every lane has read the last call's values.
    __syncthreads();
    if (threadIdx.x % kWarpLanes == 0) of_warps[threadIdx.x / kWarpLanes] = own;
    __syncthreads();
    return largest_in_warp(of_warps[threadIdx.x % kWarpLanes]);
  }

 private:
  JAX_CANN_DEVICE static uint64_t largest_in_warp(uint64_t a) {
    const uint32_t own_high = a >> 32, high = __reduce_max_sync(~0u, own_high);
    const uint32_t low = __reduce_max_sync(~0u, own_high == high ? static_cast<uint32_t>(a) : 0u);
    return uint64_t{high} << 32 | low;
  }
};

constexpr int kLaunchLanes = 256;

JAX_CANN_DEVICE int64_t thread_number() { return int64_t{blockIdx.x} * kLaunchLanes + threadIdx.x; }

// __grid_constant__ lets a kernel index its own arrays without a copy in local memory.
template <class Kernel>
__global__ void __launch_bounds__(kLaunchLanes, 1)
    run_threads(const __grid_constant__ Kernel kernel, int64_t threads) {
  if (thread_number() < threads) kernel(thread_number(), static_cast<int>(blockIdx.y));
}

template <class Kernel>
__global__ void __launch_bounds__(kLaunchLanes, 1)
    run_teams(const __grid_constant__ Kernel kernel, int64_t teams, int lane_bits) {
  const int64_t team = thread_number() >> lane_bits;
  if (team < teams) kernel(team, Team(1 << lane_bits));
}

template <class Kernel>
__global__ void __launch_bounds__(kBlockLanes) run_blocks(const __grid_constant__ Kernel kernel) {
  kernel(int64_t{blockIdx.x}, Block());
}

inline void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  throw std::runtime_error(std::string("CUDA reports \"") + cudaGetErrorString(status) +
                           "\". See `jax-cann info`, or use lowering='jax'");
}

template <class... Parameters, class... Arguments>
void launch(const Stream& stream, void (*function)(Parameters...), int64_t blocks, int parts,
            int lanes, const Arguments&... arguments) {
  if (blocks == 0) return;
  if (blocks > INT32_MAX) throw std::invalid_argument("the call is too large: split its batch");
  cudaLaunchConfig_t config = {};
  config.gridDim = dim3(static_cast<unsigned>(blocks), parts);
  config.blockDim = dim3(lanes);
  config.stream = static_cast<cudaStream_t>(stream.handle);
  check(cudaLaunchKernelEx(&config, function, arguments...));
}

// Runs `kernel(thread, part)` for each thread of each of up to 65,535 parts.
template <class Kernel>
void for_each_thread(const Stream& stream, const Kernel& kernel, int64_t threads, int parts = 1) {
  launch(stream, run_threads<Kernel>, ceil_div(threads, kLaunchLanes), parts, kLaunchLanes, kernel,
         threads);
}

// Runs `kernel(number, team)` for teams of 2^lane_bits lanes.
template <class Kernel>
void for_each_team(const Stream& stream, const Kernel& kernel, int64_t teams, int lane_bits) {
  launch(stream, run_teams<Kernel>, ceil_div(teams, kLaunchLanes >> lane_bits), 1, kLaunchLanes,
         kernel, teams, lane_bits);
}

// Runs `kernel(number, block)`.
template <class Kernel>
void for_each_block(const Stream& stream, const Kernel& kernel, int64_t blocks) {
  launch(stream, run_blocks<Kernel>, blocks, 1, kBlockLanes, kernel);
}

inline void clear(const Stream& stream, void* data, int64_t bytes) {
  check(cudaMemsetAsync(data, 0, bytes, static_cast<cudaStream_t>(stream.handle)));
}

// Whether one instruction adds four floats.
inline bool has_vector_atomics() {
  int device, major;
  check(cudaGetDevice(&device));
  check(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, device));
  return major >= 9;
}

}  // namespace jax_cann::cuda
