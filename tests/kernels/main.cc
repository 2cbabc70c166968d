// check_kernels CASES [FIRST_SEED]: on each instruction set, and with paths forced and switched off
// at random, the kernels must agree with reference.h, and give the same bits on any number of
// threads, with streaming or without. So must the CUDA kernels, as far as atomics allow.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <random>
#include <string>
#include <thread>

#include "base/streaming.h"
#include "cases.h"
#include "halves.h"
#include "ops/grid_sample/dispatch/choose.h"
#include "simd/dispatch.h"
#include "streaming_trials.h"

namespace jax_cann {
namespace {

// `filler` differs between runs, so that a byte left unwritten shows.
std::vector<Array> results_of(const Case& call, int threads, uint8_t filler,
                              const std::function<void(const Workers&)>& run) {
  for (const auto& result : call.results)
    std::fill(result->bytes.begin(), result->bytes.end(), filler);
  std::vector<std::thread> helpers;
  run(Workers(threads, [&](std::function<void()> task) { helpers.emplace_back(task); }));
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
    const float rounding = is_integer(a.dtype)          ? 0
                           : a.dtype == DType::kFloat32 ? 0x1p-13f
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

void override_paths_at_random(uint64_t seed) {
  std::mt19937_64 random(seed);
  std::vector<std::string> disabled, forced;
  if (random() % 4 > 0) {
    for (const std::string& name : grid_sample::path_names()) {
      const uint64_t draw = random() % 8;
      if (draw < 5) (draw < 2 ? disabled : forced).push_back(name);
    }
  }
  grid_sample::override_paths(disabled, forced);
}

// Adds the paths that ran to `taken`.
bool passes(uint64_t seed, std::string& taken) {
  const Case call = random_case(seed);
  const std::vector<Array> expected =
      results_of(call, 1, 0x55, [&](const Workers&) { call.run_reference(); });
  // On `threads`, it may differ from itself by `of_order`.
  const auto holds = [&](const std::string& where, float of_order, int threads, const auto& run,
                         const Trace& trace) {
    force_streaming(seed % 2);
    const std::vector<Array> alone = results_of(call, 1, 0x66, run);
    force_streaming(seed % 2 == 0);
    const char* fault = !agree(alone, expected, call.slack) ? "differs from the reference"
                        : !agree(results_of(call, threads, 0x77, run), alone, of_order)
                            ? "depends on threads or on streaming"
                            : nullptr;
    if (fault)
      std::printf("seed %s: %s on %s, %s, %s\n", std::to_string(seed).c_str(), call.name.c_str(),
                  where.c_str(), trace.paths.c_str(), fault);
    return !fault;
  };
  uint64_t draw = 4 * seed;
  for (const std::string& name : supported_instruction_sets()) {
    use_instruction_set(name);
    override_paths_at_random(++draw);
    Trace trace;
    if (!holds(
            name, 0, 2 + seed % 5, [&](const Workers& workers) { call.run(workers, trace); },
            trace))
      return false;
    taken += trace.paths + " ";
  }
  return !call.run_cuda ||
         holds("cuda", call.cuda_uses_atomics ? call.slack : 0, 3, call.run_cuda, {});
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
  std::string taken;
  for (int seed = first; seed < first + cases; ++seed) failed += !jax_cann::passes(seed, taken);
  std::printf("seeds from %d; paths not reached:", first);
  for (const std::string& name : jax_cann::grid_sample::path_names()) {
    if (taken.find(name) == std::string::npos) std::printf(" %s", name.c_str());
  }
  std::printf("\n");
  const bool finds_faster_stores = jax_cann::check_streaming_trials();
  for (const std::string& name : jax_cann::supported_instruction_sets())
    std::printf("%s ", name.c_str());
  std::printf("cuda-on-host\nkernels: %d passed, %d failed\n", cases - failed, failed);
  return failed > 0 || !finds_faster_stores || !jax_cann::narrows_avx512_alone();
}
