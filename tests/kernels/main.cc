// check_kernels CASES [FIRST_SEED]: each instruction set must agree with the scalar one, which the
// Python tests hold to the contract, and give the same bits on any number of threads, with
// streaming or without. So must the CUDA kernels, as far as atomics allow.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <string>
#include <thread>

#include "base/streaming.h"
#include "cases.h"
#include "halves.h"
#include "simd/dispatch.h"
#include "streaming_trials.h"

namespace jax_cann {
namespace {

// `filler` differs between runs, so that a byte left unwritten shows.
std::vector<Array> run(const Case& call, int threads, bool streams, uint8_t filler) {
  for (const auto& result : call.results)
    std::fill(result->bytes.begin(), result->bytes.end(), filler);
  force_streaming(streams);
  std::vector<std::thread> helpers;
  call.run(Workers(threads, [&](std::function<void()> task) { helpers.emplace_back(task); }));
  std::vector<Array> results;
  for (const auto& result : call.results) results.push_back(*result);
  // Only now, so that a helper which writes late is a data race.
  for (std::thread& helper : helpers) helper.join();
  return results;
}

bool agree(std::vector<Array> actual, std::vector<Array> expected, float slack) {
  for (size_t which = 0; which < actual.size(); ++which) {
    Array &a = actual[which], &b = expected[which];
    if (a.bytes == b.bytes) continue;
    if (slack == 0) return false;
    const float rounding = a.dtype == DType::kFloat32   ? 0x1p-13f
                           : a.dtype == DType::kFloat16 ? 0x1p-10f
                                                        : 0x1p-7f;
    for (size_t i = 0; i < a.bytes.size() / size_of(a.dtype); ++i) {
      const float got = halves::value_at(a.elements(), i), want = halves::value_at(b.elements(), i);
      if (std::isnan(got) && std::isnan(want)) continue;
      if (got != want && !(std::abs(got - want) <= slack + rounding * std::abs(want))) return false;
    }
  }
  return true;
}

bool cuda_passes(uint64_t seed, Case call, const std::vector<Array>& expected) {
  call.run = call.run_cuda;
  const std::vector<Array> alone = run(call, 1, false, 0x66), shared = run(call, 3, false, 0x77);
  const float of_order = call.cuda_uses_atomics ? std::max(call.slack, 3e-4f) : 0;
  if (agree(alone, expected, std::max(call.slack, of_order)) && agree(shared, alone, of_order))
    return true;
  std::printf("seed %s: %s on cuda differs\n", std::to_string(seed).c_str(), call.name.c_str());
  return false;
}

bool passes(uint64_t seed) {
  const Case call = random_case(seed);
  const bool streams = seed % 2;
  use_instruction_set("scalar");
  const std::vector<Array> expected = run(call, 1, streams, 0x55);
  for (const std::string& name : supported_instruction_sets()) {
    use_instruction_set(name);
    const std::vector<Array> alone = name == "scalar" ? expected : run(call, 1, streams, 0x66);
    const char* fault = !agree(alone, expected, call.slack) ? "differs from scalar"
                        : !agree(run(call, 2 + seed % 5, !streams, 0x77), alone, 0)
                            ? "depends on threads or on streaming"
                            : nullptr;
    if (fault) {
      std::printf("seed %s: %s on %s %s\n", std::to_string(seed).c_str(), call.name.c_str(),
                  name.c_str(), fault);
      return false;
    }
  }
  return !call.run_cuda || cuda_passes(seed, call, expected);
}

// A set that the CPU lacks would crash, and a narrower one than asked for would only be slow.
bool narrows_avx512_alone() {
  const auto index_under = [](const std::string& name, Lanes lanes) {
    use_instruction_set(name);
    return instruction_set_index(lanes);
  };
  for (const std::string& name : supported_instruction_sets()) {
    const std::string expected = name == "avx512" ? "avx2" : name;
    if (index_under(name, Lanes::kUpToEight) == index_under(expected, Lanes::kMost)) continue;
    std::printf("eight lanes under %s are not %s\n", name.c_str(), expected.c_str());
    return false;
  }
  return true;
}

}  // namespace
}  // namespace jax_cann

int main(int count, char** arguments) {
  const int cases = count > 1 ? std::stoi(arguments[1]) : 300;
  const int first = count > 2 ? std::stoi(arguments[2]) : 0;
  int failed = 0;
  for (int seed = first; seed < first + cases; ++seed) failed += !jax_cann::passes(seed);
  const bool finds_faster_stores = jax_cann::check_streaming_trials();
  for (const std::string& name : jax_cann::supported_instruction_sets())
    std::printf("%s ", name.c_str());
  std::printf("cuda-on-host\nkernels: %d passed, %d failed\n", cases - failed, failed);
  return failed > 0 || !finds_faster_stores || !jax_cann::narrows_avx512_alone();
}
