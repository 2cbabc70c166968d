#include "base/streaming.h"

#include <algorithm>
#include <mutex>
#include <unordered_map>

#include "base/memory.h"

namespace jax_cann {
namespace {

constexpr size_t kMostKinds = 4096;

struct History {
  std::mutex mutex;
  std::unordered_map<uint64_t, StreamingTrials> kinds;
  std::optional<bool> forced;
};

// Never destroyed: a kernel may still be running while the interpreter exits.
History& history() {
  static History& instance = *new History;
  return instance;
}

}  // namespace

void StreamingTrials::record(bool streamed, double seconds) {
  // The trial must win by more than noise.
  constexpr double kMargin = 0.97;
  // A call on another thread may have started before the last change.
  if (streamed != streams()) return;
  const int left_in_run = run_calls_ - calls_++;
  if (left_in_run > kTrialCalls) return;
  double& fastest = left_in_run > 0 ? run_seconds_ : trial_seconds_;
  fastest = std::min(fastest, seconds);
  if (calls_ < run_calls_ + kTrialCalls) return;

  const bool is_beaten = trial_seconds_ < kMargin * run_seconds_;
  favours_streaming_ = favours_streaming_ != is_beaten;
  run_calls_ = is_beaten ? kShortestRun : std::min(2 * run_calls_, kLongestRun);
  calls_ = 0;
  run_seconds_ = trial_seconds_ = kUntimed;
}

Streaming::Streaming(std::string_view kernel, int64_t bytes,
                     std::initializer_list<int64_t> traits) {
  if (!overflows_caches(bytes)) return;
  History& known = history();
  const std::lock_guard<std::mutex> lock(known.mutex);
  if (known.forced) {
    is_on_ = *known.forced;
    return;
  }
  uint64_t kind = std::hash<std::string_view>()(kernel) ^ bytes;
  for (const int64_t trait : traits) kind = kind * 0x9e3779b97f4a7c15 + trait;
  if (known.kinds.size() >= kMostKinds) known.kinds.clear();
  is_on_ = known.kinds[kind].streams();
  kind_ = kind;
  start_ = std::chrono::steady_clock::now();
}

Streaming::~Streaming() {
  if (!kind_) return;
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start_;
  History& known = history();
  const std::lock_guard<std::mutex> lock(known.mutex);
  if (const auto trials = known.kinds.find(*kind_); trials != known.kinds.end())
    trials->second.record(is_on_, taken.count());
}

void force_streaming(std::optional<bool> streams) {
  const std::lock_guard<std::mutex> lock(history().mutex);
  history().forced = streams;
}

}  // namespace jax_cann
