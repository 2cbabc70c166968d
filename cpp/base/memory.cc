#include "base/memory.h"

#include <mutex>
#include <new>
#include <utility>

#if defined(__linux__)
#include <sched.h>
#include <sys/mman.h>
#endif

namespace jax_cann {
namespace {

constexpr std::align_val_t kAlignment{kCacheLine};
constexpr uintptr_t kHugePage = uintptr_t{2} << 20;

// A reused block would hide an overrun from the sanitizer.
#if defined(JAX_CANN_SANITIZE)
constexpr bool kReuseBlocks = false;
#else
constexpr bool kReuseBlocks = true;
#endif

struct Block {
  void* data;
  int64_t bytes;
  int core = 0;  // whose caches it was left in
};

int current_core() {
#if defined(__linux__)
  return sched_getcpu();
#else
  return 0;
#endif
}

// Released blocks, oldest first.
class Shelf {
 public:
  // The smallest block that is large enough, or one of no bytes. Among equals this core's comes
  // first, because lines move slowly between the caches of two chiplets.
  Block take(int64_t bytes) {
    const int core = current_core();
    const auto cost = [&](int i) { return std::pair(blocks_[i].bytes, blocks_[i].core != core); };
    std::lock_guard<std::mutex> lock(mutex_);
    int best = -1;
    for (int i = count_ - 1; i >= 0; --i) {
      if (blocks_[i].bytes >= bytes && (best < 0 || cost(i) < cost(best))) best = i;
    }
    return best < 0 ? Block{nullptr, 0} : remove(best);
  }

  void put(Block block) {
    std::lock_guard<std::mutex> lock(mutex_);
    blocks_[count_++] = block;
    bytes_ += block.bytes;
    while (count_ == kCapacity || bytes_ > Scratch::kKeptBytes) {
      ::operator delete(remove(0).data, kAlignment);
    }
  }

 private:
  static constexpr int kCapacity = 256;

  Block remove(int index) {
    const Block block = blocks_[index];
    for (int i = index + 1; i < count_; ++i) blocks_[i - 1] = blocks_[i];
    --count_;
    bytes_ -= block.bytes;
    return block;
  }

  std::mutex mutex_;
  Block blocks_[kCapacity];
  int count_ = 0;
  int64_t bytes_ = 0;
};

// Never destroyed: a kernel may still be running while the interpreter exits.
Shelf& shelf() {
  static Shelf& instance = *new Shelf;
  return instance;
}

}  // namespace

void prefer_huge_pages([[maybe_unused]] void* data, [[maybe_unused]] int64_t bytes) {
#if defined(MADV_HUGEPAGE)
  const uintptr_t address = reinterpret_cast<uintptr_t>(data);
  const uintptr_t begin = (address + kHugePage - 1) / kHugePage * kHugePage;
  const uintptr_t end = (address + bytes) / kHugePage * kHugePage;
  if (begin < end) madvise(reinterpret_cast<void*>(begin), end - begin, MADV_HUGEPAGE);
#endif
}

void map_fresh_pages([[maybe_unused]] void* data, [[maybe_unused]] int64_t bytes,
                     [[maybe_unused]] const Workers& workers) {
#if defined(MADV_POPULATE_WRITE)
  constexpr int64_t kPiece = 64 << 10;  // whole pages on any system
  constexpr double kCyclesPerPiece = 20e3;
  const int64_t skipped = -reinterpret_cast<uintptr_t>(data) % kPiece;
  const int64_t pieces = (bytes - skipped) / kPiece;
  if (!overflows_caches(bytes) || pieces <= 0) return;
  char* const first = static_cast<char*>(data) + skipped;
  unsigned char residence = 1;
  mincore(first + pieces / 2 * kPiece, 1, &residence);
  if (residence & 1) return;
  workers.for_ranges(pieces, kCyclesPerPiece, [&](Range range) {
    madvise(first + range.begin * kPiece, range.size() * kPiece, MADV_POPULATE_WRITE);
  });
#endif
}

Scratch::Scratch(int64_t bytes) {
  if (bytes == 0) return;
  Block block = kReuseBlocks ? shelf().take(bytes) : Block{nullptr, 0};
  if (block.data == nullptr) {
    block = {::operator new(bytes, kAlignment), bytes};
    prefer_huge_pages(block.data, bytes);
  }
  data_ = block.data;
  bytes_ = block.bytes;
}

Scratch::~Scratch() {
  if (data_ == nullptr) return;
  if (kReuseBlocks && bytes_ <= kKeptBytes) {
    shelf().put({data_, bytes_, current_core()});
  } else {
    ::operator delete(data_, kAlignment);
  }
}

}  // namespace jax_cann
