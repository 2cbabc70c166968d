#include "streaming_trials.h"

#include <cstdio>

#include "base/streaming.h"

namespace jax_cann {
namespace {

// A streamed call takes 1 second, and a plain one 2 until four of them have filled the caches.
class Machine {
 public:
  double mean_seconds(int calls, double cached_seconds) {
    double total = 0;
    for (int call = 0; call < calls; ++call) {
      const bool streams = trials_.streams();
      plain_calls_ = streams ? 0 : plain_calls_ + 1;
      const double seconds = streams ? 1 : plain_calls_ <= 4 ? 2 : cached_seconds;
      trials_.record(streams, seconds);
      total += seconds;
    }
    return total / calls;
  }

 private:
  StreamingTrials trials_;
  int plain_calls_ = 0;
};

bool holds(bool condition, const char* claim) {
  if (!condition) std::printf("streaming trials: it is false that %s\n", claim);
  return condition;
}

bool follows_a_machine_that_changes() {
  Machine machine;
  for (const double cached_seconds : {0.7, 2.0, 0.7}) {
    machine.mean_seconds(600, cached_seconds);
    const double best = cached_seconds < 1 ? cached_seconds : 1;
    if (machine.mean_seconds(2000, cached_seconds) > 1.05 * best) return false;
  }
  return true;
}

bool ignores_calls_that_went_the_other_way() {
  StreamingTrials trials;
  for (int call = 0; call < 100; ++call) {
    trials.record(false, 0.1);
    if (!trials.streams()) return false;
  }
  return true;
}

}  // namespace

bool check_streaming_trials() {
  return holds(follows_a_machine_that_changes(), "calls come within 5% of the faster way") &&
         holds(ignores_calls_that_went_the_other_way(), "late calls are ignored");
}

}  // namespace jax_cann
