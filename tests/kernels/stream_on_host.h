#pragma once

#include <vector>

#include "base/workers.h"
#include "cuda/stream.h"

namespace jax_cann::cuda {

// Calls `body(stream)`. Scratch memory has exactly its size, and is all NaN.
template <class Body>
void with_host_stream(const Workers* workers, const Body& body) {
  std::vector<std::vector<uint8_t>> blocks;
  body(Stream{const_cast<Workers*>(workers),
              [&](int64_t bytes) -> void* { return blocks.emplace_back(bytes, 0xff).data(); }});
}

}  // namespace jax_cann::cuda
