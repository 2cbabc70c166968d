// Lets XLA's CPU backend call the CUDA handlers, for `pytest --cuda=host`.
#include "cuda/binding.h"
#include "stream_on_host.h"

namespace jax_cann::cuda {

namespace ffi = xla::ffi;

ffi::Ffi* bind_handler(HandlerBody body, Uses uses) {
  const auto run = [=](ffi::RemainingArgs operands, ffi::RemainingRets results,
                       ffi::Dictionary attributes) {
    return reporting_errors([&] {
      with_host_stream(nullptr, [&](Stream stream) {
        if (uses != Uses::kScratch) stream.scratch = nullptr;
        body({operands, results, attributes}, stream);
      });
    });
  };
  return ffi::Ffi::Bind().RemainingArgs().RemainingRets().Attrs().To(run).release();
}

}  // namespace jax_cann::cuda
