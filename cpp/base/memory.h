// Temporary and result memory. For large arrays, page faults cost more than the arithmetic.
#pragma once

#include <cstdint>

#include "base/workers.h"

namespace jax_cann {

constexpr int64_t kCacheLine = 64;

// An array this large leaves the caches before it is read again, together with the others of its
// call.
constexpr bool overflows_caches(int64_t bytes) {
#if defined(JAX_CANN_SANITIZE)
  return bytes > 4096;  // so that random calls go both ways
#else
  return bytes > 12'000'000;
#endif
}

// Asks for huge pages under a large buffer that is about to be written for the first time.
void prefer_huge_pages(void* data, int64_t bytes);

// Has the system clear the pages of a large result now, if they are fresh. Threads that meet on a
// fresh huge page would each clear one, and all but one of those are thrown away.
void map_fresh_pages(void* data, int64_t bytes, const Workers& workers);

// Uninitialised memory, aligned to a cache line. Released blocks are kept for later calls, up to
// kKeptBytes in the whole process. Throws std::bad_alloc.
class Scratch {
 public:
  static constexpr int64_t kKeptBytes = int64_t{128} << 20;

  explicit Scratch(int64_t bytes);
  ~Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  template <class T>
  T* as() const {
    return static_cast<T*>(data_);
  }

 private:
  void* data_ = nullptr;
  int64_t bytes_ = 0;
};

}  // namespace jax_cann
