#include "ffi/call.h"

#include <atomic>
#include <chrono>
#include <cstdio>
#include <string>
#include <utility>

#include "base/memory.h"

namespace jax_cann {
namespace {

namespace ffi = xla::ffi;

std::atomic<int> forced_thread_count{0};
std::atomic<bool> verbose{false};

int thread_count(const ffi::ThreadPool& pool) {
  // With many host devices, XLA's pool has more threads than there are cores.
  static const int cores = usable_cores();
  const int forced = forced_thread_count.load(std::memory_order_relaxed);
  return forced > 0 ? forced : static_cast<int>(least(pool.num_threads(), cores));
}

void prefer_huge_pages(const ffi::RemainingRets& results) {
  for (size_t index = 0; index < results.size(); ++index) {
    if (auto buffer = results.get<ffi::AnyBuffer>(index); buffer.has_value())
      jax_cann::prefer_huge_pages((*buffer)->untyped_data(), (*buffer)->size_bytes());
  }
}

// As in "f32[2,3]".
std::string describe(const ffi::AnyBuffer& buffer) {
  using ffi::DataType;
  const DataType type = buffer.element_type();
  std::string text = type == DataType::F32    ? "f32["
                     : type == DataType::F16  ? "f16["
                     : type == DataType::BF16 ? "bf16["
                     : type == DataType::S32  ? "s32["
                     : type == DataType::U32  ? "u32["
                                              : "u8[";
  for (const int64_t size : buffer.dimensions())
    text += (text.back() == '[' ? "" : ",") + std::to_string(size);
  return text + "]";
}

// After a call that has accepted its buffers.
void report(const char* name, const ffi::RemainingArgs& operands, const ffi::RemainingRets& results,
            const Trace& trace, double milliseconds) {
  std::string buffers;
  for (size_t i = 0; i < operands.size(); ++i)
    buffers += describe(*operands.get<ffi::AnyBuffer>(i)) + " ";
  buffers += "->";
  for (size_t i = 0; i < results.size(); ++i)
    buffers += " " + describe(**results.get<ffi::AnyBuffer>(i));
  // One write, so that the lines of concurrent calls stay whole.
  std::fprintf(stderr, "%s %s isa=%s time=%.3fms %s\n", name, buffers.c_str(),
               active_instruction_set(trace.lanes).c_str(), milliseconds, trace.paths.c_str());
}

}  // namespace

Call::Call(const Arguments& arguments, ffi::ThreadPool& pool, Trace* trace)
    : Arguments(arguments),
      workers_(thread_count(pool),
               [&pool](std::function<void()> task) { pool.Schedule(std::move(task)); }),
      trace_(trace) {}

void force_thread_count(int threads) { forced_thread_count = threads; }

void set_verbose(bool is_verbose) { verbose = is_verbose; }

ffi::Ffi* bind_handler(const char* name, void (*body)(const Call&)) {
  return ffi::Ffi::Bind()
      .Ctx<ffi::ThreadPool>()
      .RemainingArgs()
      .RemainingRets()
      .Attrs()
      .To([name, body](ffi::ThreadPool pool, ffi::RemainingArgs operands,
                       ffi::RemainingRets results, ffi::Dictionary attributes) {
        prefer_huge_pages(results);
        return reporting_errors([&] {
          const Arguments arguments(operands, results, attributes);
          if (!verbose.load(std::memory_order_relaxed)) return body(Call(arguments, pool, nullptr));
          Trace trace;
          const auto start = std::chrono::steady_clock::now();
          body(Call(arguments, pool, &trace));
          const std::chrono::duration<double, std::milli> time =
              std::chrono::steady_clock::now() - start;
          report(name, operands, results, trace, time.count());
        });
      })
      .release();
}

}  // namespace jax_cann
