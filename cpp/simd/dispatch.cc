#include "simd/dispatch.h"

#include <atomic>
#include <iterator>
#include <stdexcept>
#include <string_view>

namespace jax_cann {
namespace {

#if defined(__x86_64__)
// Every CPU with these also has F16C.
bool has_avx2() {
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
         __builtin_cpu_supports("bmi");
}

[[maybe_unused]] bool has_avx512() {
#if defined(JAX_CANN_EMULATE_AVX512)
  return has_avx2();
#else
  return has_avx2() && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
         __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
#endif
}
#elif defined(__aarch64__)
[[maybe_unused]] bool has_neon() { return true; }
#endif
bool has_scalar() { return true; }

struct InstructionSet {
  const char* name;
  bool (*supported)();
};

#define JAX_CANN_DESCRIBE(isa, unused) {#isa, has_##isa},
constexpr InstructionSet kSets[] = {JAX_CANN_FOR_EACH_ISA(JAX_CANN_DESCRIBE, _)};

std::atomic<int>& active() {
  static std::atomic<int> index = [] {
    int best = 0;
    while (!kSets[best].supported()) ++best;
    return best;
  }();
  return index;
}

}  // namespace

std::vector<std::string> supported_instruction_sets() {
  std::vector<std::string> names;
  for (const InstructionSet& set : kSets) {
    if (set.supported()) names.push_back(set.name);
  }
  return names;
}

int instruction_set_index(Lanes lanes) {
  const int index = active().load(std::memory_order_relaxed);
  // AVX2 comes next, and every CPU with AVX-512 has it.
  return index + (lanes == Lanes::kUpToEight && std::string_view(kSets[index].name) == "avx512");
}

std::string active_instruction_set(Lanes lanes) { return kSets[instruction_set_index(lanes)].name; }

int active_lanes() {
  const std::string_view name = kSets[instruction_set_index(Lanes::kMost)].name;
  return name == "avx512" ? 16 : name == "avx2" ? 8 : 4;
}

void use_instruction_set(const std::string& name) {
  for (int index = 0; index < static_cast<int>(std::size(kSets)); ++index) {
    if (name == kSets[index].name && kSets[index].supported()) return active().store(index);
  }
  throw std::invalid_argument("this CPU cannot run the instruction set " + name);
}

}  // namespace jax_cann
