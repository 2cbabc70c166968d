#include "base/workers.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <exception>
#include <memory>
#include <thread>
#include <utility>
#include <vector>

#include "base/memory.h"

#if defined(__linux__)
#include <sched.h>
#endif
#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace jax_cann {
namespace {

// Waking a thread takes some tens of microseconds.
constexpr double kCyclesPerThread = 100e3;
// For a short while after a loop, one of the pool's threads still spins or its core is awake, so a
// first helper repays less work. A run of such loops keeps it that way.
constexpr double kCyclesForWarmHelper = 50e3;
constexpr std::chrono::microseconds kWarmTime{100};
constexpr double kCyclesPerClaim = 2e3;
// The last ranges take about as long as this many reads, and a yield would take longer.
constexpr int64_t kTurnsBeforeYielding = 10000;

using Clock = std::chrono::steady_clock;
// Of a loop that a warm helper would repay.
std::atomic<Clock::time_point> last_loop_end{Clock::time_point{}};

// XLA flushes denormals. Doing so on every thread keeps results independent of who ran what.
class FlushDenormals {
 public:
  FlushDenormals() : saved_(mode()) { set_mode(saved_ | kFlushBits); }
  ~FlushDenormals() { set_mode(saved_); }

 private:
#if defined(__x86_64__)
  static constexpr uint64_t kFlushBits = 0x8040;
  static uint64_t mode() { return _mm_getcsr(); }
  static void set_mode(uint64_t bits) { _mm_setcsr(static_cast<unsigned>(bits)); }
#elif defined(__aarch64__)
  static constexpr uint64_t kFlushBits = 1 << 24;
  static uint64_t mode() {
    uint64_t bits;
    asm volatile("mrs %0, fpcr" : "=r"(bits));
    return bits;
  }
  static void set_mode(uint64_t bits) { asm volatile("msr fpcr, %0" : : "r"(bits) : "memory"); }
#else
  static constexpr uint64_t kFlushBits = 0;
  static uint64_t mode() { return 0; }
  static void set_mode(uint64_t) {}
#endif
  uint64_t saved_;
};

// Streaming stores are not ordered with the stores that announce a finished range.
void finish_streaming_stores() {
#if defined(__x86_64__)
  _mm_sfence();
#endif
}

// A thread's own part of a loop.
struct alignas(kCacheLine) Share {
  std::atomic<int64_t> next;
  int64_t end;

  // Long ranges first, which stream through memory; short ones last, so that threads finish
  // together.
  Range claim(int64_t smallest) {
    int64_t begin = next.load(std::memory_order_relaxed), stop;
    do {
      if (begin == end) return {end, end};
      stop = least(end, begin + most(smallest, (end - begin) / 2));
    } while (!next.compare_exchange_weak(begin, stop, std::memory_order_relaxed));
    return {begin, stop};
  }
};

// Shared with the helpers, which may start after the loop has returned. They then claim nothing,
// and so never touch `body`.
struct Loop {
  std::vector<Share> shares;
  int64_t smallest_claim;
  const void* body;
  void (*invoke)(const void*, Range);

  std::atomic<int64_t> finished{0};
  std::atomic<bool> failed{false};
  std::exception_ptr failure;

  // A thread starts on its own share, and then helps the others. So threads work far apart, and
  // each meets the data that an earlier loop left in its cache.
  void work(size_t thread) {
    FlushDenormals flush;
    int64_t done = 0;
    for (size_t i = 0; i < shares.size(); ++i) {
      Share& share = shares[(thread + i) % shares.size()];
      for (Range range; (range = share.claim(smallest_claim)).size() > 0; done += range.size()) {
        try {
          if (!failed.load(std::memory_order_relaxed)) invoke(body, range);
        } catch (...) {
          if (!failed.exchange(true)) failure = std::current_exception();
        }
      }
    }
    finish_streaming_stores();
    finished.fetch_add(done, std::memory_order_release);
  }
};

}  // namespace

int usable_cores() {
#if defined(__linux__)
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) == 0) return CPU_COUNT(&cores);
#endif
  return std::max(1u, std::thread::hardware_concurrency());
}

Workers::Workers(int threads, Schedule schedule)
    : threads_(std::max(threads, 1)), schedule_(std::move(schedule)) {}

int Workers::threads_for(double cycles) const {
  if (cycles < kCyclesForWarmHelper) return 1;
  const bool is_warm = Clock::now() - last_loop_end.load(std::memory_order_relaxed) < kWarmTime;
  return static_cast<int>(
      std::min<double>(std::max(cycles / kCyclesPerThread, is_warm ? 2.0 : 1.0), threads_));
}

void Workers::run(int64_t count, double cycles_each, const void* body,
                  void (*invoke)(const void*, Range)) const {
  if (count <= 0) return;
  const int threads = static_cast<int>(least(threads_for(count * cycles_each), count));
  if (threads == 1) {
    FlushDenormals flush;
    invoke(body, {0, count});
    finish_streaming_stores();
  } else {
    share_out(threads, count, cycles_each, body, invoke);
  }
  if (threads_ > 1 && count * cycles_each >= kCyclesForWarmHelper)
    last_loop_end.store(Clock::now(), std::memory_order_relaxed);
}

void Workers::share_out(int threads, int64_t count, double cycles_each, const void* body,
                        void (*invoke)(const void*, Range)) const {
  const auto loop = std::make_shared<Loop>();
  loop->shares = std::vector<Share>(threads);
  for (int thread = 0; thread < threads; ++thread) {
    loop->shares[thread].next = count * thread / threads;
    loop->shares[thread].end = count * (thread + 1) / threads;
  }
  loop->smallest_claim = 1 + static_cast<int64_t>(kCyclesPerClaim / cycles_each);
  loop->body = body;
  loop->invoke = invoke;
  try {
    for (int helper = 1; helper < threads; ++helper)
      schedule_([loop, helper] { loop->work(helper); });
  } catch (const std::bad_alloc&) {
    // Helpers that did start are using `body`, so finish the loop with those.
  }
  loop->work(0);
  // Wait for claimed ranges, never for helpers: the pool may be busy with callers like this one.
  for (int64_t turn = 0; loop->finished.load(std::memory_order_acquire) < count; ++turn) {
    if (turn > kTurnsBeforeYielding) std::this_thread::yield();
  }
  if (loop->failure) std::rethrow_exception(std::exchange(loop->failure, nullptr));
}

}  // namespace jax_cann
