// A custom call on the CPU.
#pragma once

#include <vector>

#include "base/workers.h"
#include "ffi/arguments.h"

namespace jax_cann {

class Call : public Arguments {
 public:
  Call(const Arguments& arguments, xla::ffi::ThreadPool& pool);

  const Workers& workers() const { return workers_; }

 private:
  Workers workers_;
};

// Splits work as if there were this many threads, so that tests can vary it. 0 undoes that.
void force_thread_count(int threads);

xla::ffi::Ffi* bind_handler(void (*body)(const Call&));

// A custom call's name, buffers and attributes are a stored format: see docs/formats.md.
struct Handler {
  const char* name;
  XLA_FFI_Handler* function;
};

template <void (*kBody)(const Call&)>
Handler handler(const char* name) {
  return {name, [](XLA_FFI_CallFrame* frame) {
            static const xla::ffi::Ffi* const bound = bind_handler(kBody);
            return bound->Call(frame);
          }};
}

}  // namespace jax_cann
