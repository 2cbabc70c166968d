// Random calls of every kernel, on buffers of exactly the right size.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "base/dtype.h"
#include "base/trace.h"
#include "base/workers.h"

namespace jax_cann {

struct Array {
  DType dtype = DType::kFloat32;
  std::vector<uint8_t> bytes;

  Elements elements() { return {bytes.data(), dtype}; }
};

struct Case {
  std::string name;
  std::function<void()> run_reference;
  std::function<void(const Workers&, Trace&)> run;
  // The CUDA kernel, on the host, if there is one.
  std::function<void(const Workers&)> run_cuda;
  bool cuda_uses_atomics = false;
  std::vector<std::shared_ptr<Array>> inputs;
  std::vector<std::shared_ptr<Array>> results;
  // How far a kernel may be from the reference, beyond its rounding. 0 asks for the same bits.
  float slack = 0;
};

Case random_case(uint64_t seed);

}  // namespace jax_cann
