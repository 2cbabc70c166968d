// A custom call on the CPU.
#pragma once

#include <vector>

#include "base/trace.h"
#include "base/workers.h"
#include "ffi/arguments.h"

namespace jax_cann {

class Call : public Arguments {
 public:
  Call(const Arguments& arguments, xla::ffi::ThreadPool& pool, Trace* trace);

  const Workers& workers() const { return workers_; }
  // Null unless calls are verbose.
  Trace* trace() const { return trace_; }

 private:
  Workers workers_;
  Trace* trace_;
};

// Splits work as if there were this many threads, so that tests can vary it. 0 undoes that.
void force_thread_count(int threads);

// Has every call print a line on stderr.
void set_verbose(bool is_verbose);

xla::ffi::Ffi* bind_handler(const char* name, void (*body)(const Call&));

// A custom call's name, buffers and attributes are a stored format: see docs/formats.md.
struct Handler {
  const char* name;
  XLA_FFI_Handler* function;
};

template <void (*kBody)(const Call&)>
Handler handler(const char* name) {
  static const char* const own_name = name;
  return {name, [](XLA_FFI_CallFrame* frame) {
            static const xla::ffi::Ffi* const bound = bind_handler(own_name, kBody);
            return bound->Call(frame);
          }};
}

// The body of a call whose `kRead` gives its kernel's parameters, or nothing if there is no work.
template <auto kRead, auto kRun>
void read_and_run(const Call& call) {
  if (const auto params = kRead(call)) kRun(*params, call.workers(), Lanes::kMost);
}

}  // namespace jax_cann
