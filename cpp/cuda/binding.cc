#include "cuda/binding.h"

#include <utility>

namespace jax_cann::cuda {
namespace {

namespace ffi = xla::ffi;

auto with_stream() {
  return ffi::Ffi::Bind().RemainingArgs().RemainingRets().Attrs().Ctx<ffi::PlatformStream<void*>>();
}

}  // namespace

ffi::Ffi* bind_handler(HandlerBody body, Uses uses) {
  if (uses == Uses::kCommandBuffers) {
    const auto run = [body](ffi::RemainingArgs operands, ffi::RemainingRets results,
                            ffi::Dictionary attributes, void* stream) {
      return reporting_errors([&] { body({operands, results, attributes}, {stream, nullptr}); });
    };
    return with_stream().To(run, {ffi::Traits::kCmdBufferCompatible}).release();
  }
  const auto run = [body](ffi::RemainingArgs operands, ffi::RemainingRets results,
                          ffi::Dictionary attributes, void* stream, ffi::ScratchAllocator memory) {
    const auto scratch = [&](int64_t bytes) {
      if (const auto data = memory.Allocate(bytes, 16)) return *data;
      throw std::bad_alloc();
    };
    return reporting_errors([&] { body({operands, results, attributes}, {stream, scratch}); });
  };
  return with_stream().Ctx<ffi::ScratchAllocator>().To(run).release();
}

// For `jax-cann info`, and to tell whether a card can run the kernels.
#pragma GCC visibility push(default)
extern "C" {
const char* jax_cann_cuda_toolkit = JAX_CANN_CUDA_TOOLKIT;
const char* jax_cann_cuda_architectures = JAX_CANN_CUDA_ARCHITECTURES;
}
#pragma GCC visibility pop

}  // namespace jax_cann::cuda
