// Turns a function into a handler that XLA can call.
#pragma once

#include "cuda/stream.h"
#include "ffi/arguments.h"

namespace jax_cann::cuda {

// A command buffer replays a call with the addresses that it recorded, and by then scratch memory
// belongs to someone else. So a handler gets one or the other.
enum class Uses { kCommandBuffers, kScratch };

using HandlerBody = void (*)(const Arguments&, const Stream&);

xla::ffi::Ffi* bind_handler(HandlerBody body, Uses uses);

}  // namespace jax_cann::cuda
