// Each kernel is compiled once per instruction set, in a namespace of that name.
#pragma once

#include <string>
#include <vector>

namespace jax_cann {

// The sets that this CPU can run, best first.
std::vector<std::string> supported_instruction_sets();
// Throws std::invalid_argument unless `name` is supported.
void use_instruction_set(const std::string& name);

// Shapes that cannot fill 16 lanes run faster on 8.
enum class Lanes { kMost, kUpToEight };

// The place in the lists below of the active set, or of the best after it with so few lanes.
int instruction_set_index(Lanes lanes);
std::string active_instruction_set(Lanes lanes = Lanes::kMost);
// Floats in a vector of the active set.
int active_lanes();

}  // namespace jax_cann

#if defined(JAX_CANN_SCALAR_ONLY) || !(defined(__x86_64__) || defined(__aarch64__))
#define JAX_CANN_FOR_EACH_ISA(DO, ...) DO(scalar, __VA_ARGS__)
#elif defined(__x86_64__) && defined(JAX_CANN_WITHOUT_AVX512)
#define JAX_CANN_FOR_EACH_ISA(DO, ...) DO(avx2, __VA_ARGS__) DO(scalar, __VA_ARGS__)
#elif defined(__x86_64__)
#define JAX_CANN_FOR_EACH_ISA(DO, ...) \
  DO(avx512, __VA_ARGS__) DO(avx2, __VA_ARGS__) DO(scalar, __VA_ARGS__)
#else
#define JAX_CANN_FOR_EACH_ISA(DO, ...) DO(neon, __VA_ARGS__) DO(scalar, __VA_ARGS__)
#endif

#define JAX_CANN_DECLARE_IN(isa, op, name, Params) \
  namespace isa::op {                              \
  void name(const Params&, const Workers&);        \
  }
#define JAX_CANN_ADDRESS_IN(isa, op, name) &isa::op::name,

// Declares the kernel `name` in the operator's namespace of every set, and defines the function
// that calls the active one.
#define JAX_CANN_KERNEL(op, name, Params)                                                        \
  JAX_CANN_FOR_EACH_ISA(JAX_CANN_DECLARE_IN, op, name, Params)                                   \
  inline void run_##name(const Params& params, const Workers& workers,                           \
                         Lanes lanes = Lanes::kMost) {                                           \
    constexpr void (*kBuilds[])(                                                                 \
        const Params&, const Workers&) = {JAX_CANN_FOR_EACH_ISA(JAX_CANN_ADDRESS_IN, op, name)}; \
    kBuilds[instruction_set_index(lanes)](params, workers);                                      \
  }
