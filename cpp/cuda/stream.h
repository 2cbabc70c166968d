// What XLA lends a call on a GPU.
#pragma once

#include <cstdint>
#include <functional>

namespace jax_cann::cuda {

struct Stream {
  void* handle;
  // Memory aligned to 16 bytes, for the work that this call queues. Throws std::bad_alloc.
  std::function<void*(int64_t bytes)> scratch;
};

}  // namespace jax_cann::cuda
