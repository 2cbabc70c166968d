#include "ffi/call.h"

#include <atomic>
#include <utility>

#include "base/memory.h"

namespace jax_cann {
namespace {

namespace ffi = xla::ffi;

std::atomic<int> forced_thread_count{0};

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

}  // namespace

Call::Call(const Arguments& arguments, ffi::ThreadPool& pool)
    : Arguments(arguments), workers_(thread_count(pool), [&pool](std::function<void()> task) {
        pool.Schedule(std::move(task));
      }) {}

void force_thread_count(int threads) { forced_thread_count = threads; }

ffi::Ffi* bind_handler(void (*body)(const Call&)) {
  return ffi::Ffi::Bind()
      .Ctx<ffi::ThreadPool>()
      .RemainingArgs()
      .RemainingRets()
      .Attrs()
      .To([body](ffi::ThreadPool pool, ffi::RemainingArgs operands, ffi::RemainingRets results,
                 ffi::Dictionary attributes) {
        prefer_huge_pages(results);
        return reporting_errors([&] { body(Call({operands, results, attributes}, pool)); });
      })
      .release();
}

}  // namespace jax_cann
