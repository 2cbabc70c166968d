// cpp/cuda/gpu.h for the host: a launch is a loop over its threads, and a team a loop over its
// lanes. A stream's handle is null, or the Workers that take turns at the threads.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

#include "base/workers.h"
#include "halves.h"

#define JAX_CANN_DEVICE inline
#define JAX_CANN_DEVICE_RARELY inline
#define JAX_CANN_UNROLL_BY(times)
#define JAX_CANN_UNROLL_ALL

namespace jax_cann::cuda {

using halves::bits_of;
using halves::round_into;
using halves::widen;

inline uint64_t high_product(uint64_t a, uint64_t b) { return __uint128_t{a} * b >> 64; }
inline int count_ones(uint32_t a) { return __builtin_popcount(a); }
inline int lowest_one(uint32_t a) { return __builtin_ctz(a); }

inline void fault_unless(bool condition, const char* fault) {
  if (condition) return;
  std::fprintf(stderr, "on a GPU this would be %s\n", fault);
  std::abort();
}

inline void require_alignment(const void* address, size_t bytes) {
  fault_unless(reinterpret_cast<uintptr_t>(address) % bytes == 0, "a misaligned address");
}

template <class T>
T read(const T* source) {
  require_alignment(source, sizeof(T));
  return *source;
}

template <class T>
void write(T* destination, const T& value) {
  require_alignment(destination, sizeof(T));
  *destination = value;
}

template <int kSize>
void add_atomically(float* sums, Values<kSize> terms) {
  require_alignment(sums, sizeof terms);
  for (int i = 0; i < kSize; ++i) {
    float seen, sum;
    __atomic_load(sums + i, &seen, __ATOMIC_RELAXED);
    do {
      sum = seen + terms.at[i];
    } while (!__atomic_compare_exchange(sums + i, &seen, &sum, true, __ATOMIC_RELAXED,
                                        __ATOMIC_RELAXED));
  }
}

// Lanes go last to first, so that one which counts on an earlier lane's write shows.
class Team {
 public:
  explicit Team(int lanes) : lanes_(lanes) {
    fault_unless(lanes <= kWarpLanes, "a team wider than a warp");
  }

  template <class Body>
  void each(const Body& body) const {
    for (int lane = lanes_; lane-- > 0;) body(lane);
  }

  // In the order of the GPU's shuffles.
  template <class Body>
  auto sum(const Body& body) const {
    decltype(body(0)) sums[kWarpLanes];
    each([&](int lane) { sums[lane] = body(lane); });
    for (int apart = lanes_ / 2; apart > 0; apart /= 2) {
      for (int lane = 0; lane < apart; ++lane) {
        for (size_t i = 0; i < std::size(sums[0].at); ++i)
          sums[lane].at[i] += sums[lane + apart].at[i];
      }
    }
    return sums[0];
  }

  template <class Body>
  uint32_t ballot(const Body& body) const {
    fault_unless(lanes_ == kWarpLanes, "a ballot that lanes are missing from");
    uint32_t bits = 0;
    each([&](int lane) { bits |= static_cast<uint32_t>(body(lane) != 0) << lane; });
    return bits;
  }

 private:
  int lanes_;
};

class Block {
 public:
  template <class T>
  struct Own : std::vector<T> {
    Own() : std::vector<T>(kBlockLanes) {}
  };

  template <class Body>
  void each(const Body& body) const {
    for (int lane = kBlockLanes; lane-- > 0;) body(lane);
  }

  template <class Body>
  uint64_t largest(const Body& body) const {
    uint64_t result = 0;
    each([&](int lane) { result = std::max<uint64_t>(result, body(lane)); });
    return result;
  }
};

// Neighbours go to different workers, so that ThreadSanitizer sees where they overlap.
inline void launch(const Stream& stream, int64_t count, const std::function<void(int64_t)>& body) {
  const auto* workers = static_cast<const Workers*>(stream.handle);
  const int turns = workers ? workers->threads() : 1;
  const auto take_turn = [&](int64_t turn) {
    for (int64_t number = turn; number < count; number += turns) body(number);
  };
  workers ? workers->for_each(turns, 1e9, take_turn) : take_turn(0);
}

template <class Kernel>
void for_each_thread(const Stream& stream, const Kernel& kernel, int64_t threads, int parts = 1) {
  fault_unless(parts >= 1 && parts <= 65535, "an invalid launch");
  launch(stream, threads * parts,
         [&](int64_t number) { kernel(number / parts, static_cast<int>(number % parts)); });
}

template <class Kernel>
void for_each_team(const Stream& stream, const Kernel& kernel, int64_t teams, int lane_bits) {
  launch(stream, teams, [&](int64_t number) { kernel(number, Team(1 << lane_bits)); });
}

template <class Kernel>
void for_each_block(const Stream& stream, const Kernel& kernel, int64_t blocks) {
  launch(stream, blocks, [&](int64_t number) { kernel(number, Block()); });
}

inline void clear(const Stream&, void* data, int64_t bytes) {
  std::fill_n(static_cast<char*>(data), bytes, 0);
}

inline bool has_vector_atomics() { return true; }

}  // namespace jax_cann::cuda
