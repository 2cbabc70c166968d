// Whether to write a large result past the caches. That gains where its lines would have to be read
// from memory first, and loses where the last-level cache still holds them, or where the CPU
// streams slowly. The program and its neighbours decide which, so both ways are timed. They give
// the same bits.
#pragma once

#include <chrono>
#include <cstdint>
#include <initializer_list>
#include <limits>
#include <optional>
#include <string_view>

namespace jax_cann {

// For one kind of call: a long run of the favourite way, then a short trial of the other.
class StreamingTrials {
 public:
  bool streams() const { return favours_streaming_ != (calls_ >= run_calls_); }
  void record(bool streamed, double seconds);

 private:
  // The caches take about five calls to fill.
  static constexpr int kTrialCalls = 6;
  static constexpr int kShortestRun = 12, kLongestRun = 256;
  static constexpr double kUntimed = std::numeric_limits<double>::infinity();

  bool favours_streaming_ = true;
  int run_calls_ = kShortestRun;
  int calls_ = 0;
  double run_seconds_ = kUntimed, trial_seconds_ = kUntimed;
};

// Chooses for one call, which it times until it is destroyed.
class Streaming {
 public:
  // `traits` tell apart a kernel's calls that write as many bytes in different times.
  Streaming(std::string_view kernel, int64_t bytes, std::initializer_list<int64_t> traits);
  ~Streaming();
  Streaming(const Streaming&) = delete;
  Streaming& operator=(const Streaming&) = delete;

  bool is_on() const { return is_on_; }

 private:
  std::optional<uint64_t> kind_;  // none if the call is not timed
  bool is_on_ = false;
  std::chrono::steady_clock::time_point start_;
};

// For tests: one way for every large result, or with none the faster again.
void force_streaming(std::optional<bool> streams);

}  // namespace jax_cann
