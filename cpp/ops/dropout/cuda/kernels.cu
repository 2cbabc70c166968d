// A thread takes whole bytes of the mask, with their 8 elements each. So the mask costs a bit an
// element, and no byte has two writers.
#include "cuda/indices.h"
#include "cuda/kernels.h"
#include "cuda/values.h"
#include "ops/dropout/cuda/mask.h"

namespace jax_cann::cuda {
namespace {

// They share the finding of their run, which costs about as much as drawing one.
constexpr int64_t kMostBytesPerThread = 8;

// y = x * kept / keep. A dropped infinity becomes NaN, unless all is dropped.
template <class T>
class Scaler {
 public:
  JAX_CANN_DEVICE Scaler(Elements x, Elements y, float keep)
      : x_(x),
        y_(y),
        is_aligned_(kPack > 1 && starts_a_pack(x.data) && starts_a_pack(y.data)),
        survives_(keep != 0),
        kept_(keep > 1 ? 1 : 1 / keep),
        dropped_(keep == keep ? 0 : keep) {}

  // `find_bits` runs while x is on its way.
  template <class FindBits>
  JAX_CANN_DEVICE void scale(int64_t first, int count, const FindBits& find_bits) const {
    const bool is_packed = is_aligned_ && count == 8;
    Stored<T, kPack> given[8 / kPack] = {};
    if (is_packed) {
      JAX_CANN_UNROLL_ALL
      for (int i = 0; i < 8; i += kPack) given[i / kPack] = load<T, kPack>(x_, first + i);
    } else {
      JAX_CANN_UNROLL_ALL
      for (int i = 0; i < 8; ++i) {
        if (i < count) given[i / kPack].at[i % kPack] = load<T, 1>(x_, first + i).at[0];
      }
    }

    const uint32_t bits = find_bits();
    Values<kPack> results[8 / kPack];
    JAX_CANN_UNROLL_ALL
    for (int i = 0; i < 8; ++i) {
      const float scaled =
          widen(given[i / kPack].at[i % kPack]) * (bits >> i & 1 ? kept_ : dropped_);
      results[i / kPack].at[i % kPack] = survives_ ? scaled : 0;
    }

    if (is_packed) {
      JAX_CANN_UNROLL_ALL
      for (int i = 0; i < 8; i += kPack) store<T>(y_, first + i, results[i / kPack]);
    } else {
      JAX_CANN_UNROLL_ALL
      for (int i = 0; i < 8; ++i) {
        if (i < count) store<T, 1>(y_, first + i, {results[i / kPack].at[i % kPack]});
      }
    }
  }

 private:
  static constexpr int kPack = std::is_same_v<T, AnyFloat> ? 1 : kPackBytes / sizeof(T);

  Elements x_;
  Elements y_;
  bool is_aligned_;
  bool survives_;
  float kept_;
  float dropped_;
};

class Masking {
 public:
  Masking(const Dropout& params)
      : length_(params.length),
        rows_per_run_(params.rows_per_run),
        runs_(params.x_batch.entries() / rows_per_run_),
        x_(params.x),
        x_slices_(params.x_batch),
        keep_(params.keep),
        keep_slices_(params.keep_batch),
        mask_(params.mask),
        mask_slices_(params.mask_batch),
        y_(params.y) {
    const int64_t bytes = rows_per_run_ * ceil_div(length_, 8);
    const int64_t bytes_each =
        most(least(runs_ * bytes / kThreadsToFillGpu, kMostBytesPerThread), 1);
    const int64_t threads = ceil_div(bytes, bytes_each);
    // Whole warps then start on a cache line each time.
    threads_per_run_ = Divisor(threads > 1024 ? round_up(threads, kWarpLanes) : threads);
  }

  int64_t threads() const { return runs_ * threads_per_run_.value(); }
  JAX_CANN_DEVICE int64_t length() const { return length_; }

  // `bits_of_run(entry, keep)` gives the function `(byte, first, count)` that finds a byte's bits.
  template <class T, class BitsOfRun>
  JAX_CANN_DEVICE void run(int64_t thread, const BitsOfRun& bits_of_run) const {
    const auto [number, place] = threads_per_run_.split(thread);
    const int64_t entry = number * rows_per_run_, size = rows_per_run_ * length_;
    const float keep = read(keep_ + keep_slices_.of(entry));
    const Scaler<T> scaler(x_ + x_slices_.of(entry) * length_, y_ + entry * length_, keep);
    uint8_t* const mask = mask_ + mask_slices_.of(entry) * ceil_div(length_, 8);
    const auto find_bits = bits_of_run(entry, keep);
    JAX_CANN_UNROLL_BY(1)
    for (int64_t byte = place; 8 * byte < size; byte += threads_per_run_.value()) {
      const int count = static_cast<int>(least(size - 8 * byte, 8));
      scaler.scale(8 * byte, count, [&] { return find_bits(mask + byte, 8 * byte, count); });
    }
  }

 private:
  int64_t length_;
  int64_t rows_per_run_;
  int64_t runs_;
  Divisor threads_per_run_;
  Elements x_;
  Slices x_slices_;
  const float* keep_;
  Slices keep_slices_;
  uint8_t* mask_;
  Slices mask_slices_;
  Elements y_;
};

template <class T>
struct Apply {
  Masking call;

  JAX_CANN_DEVICE void operator()(int64_t thread, int) const {
    call.run<T>(thread, [](int64_t, float) {
      return [](const uint8_t* byte, int64_t, int) { return read(byte); };
    });
  }
};

template <class T, int kWidth>
struct Draw {
  Masking call;
  const uint32_t* stream;
  Slices stream_slices;
  const uint32_t* row_numbers;
  Slices row_slices;

  JAX_CANN_DEVICE void operator()(int64_t thread, int) const {
    call.run<T>(thread, [&](int64_t entry, float keep) {
      // Every run is of one array's size. Only rows of whole bytes can be parts of an array.
      const bool may_be_shard = call.length() % 8 == 0;
      const uint64_t rows = may_be_shard ? read(stream + DropoutDraw::kTotalRows) : 1;
      const uint64_t row = may_be_shard ? read(row_numbers + row_slices.of(entry)) : 0;
      const uint64_t start = row * call.length();
      const MaskStream<kWidth> mask(stream + stream_slices.of(entry) * DropoutDraw::kWords,
                                    rows * call.length());
      return [mask, start, keep](uint8_t* byte, int64_t first, int count) {
        const uint32_t bits = mask.byte_at(start + first, keep);
        *byte = static_cast<uint8_t>(bits & ((1u << count) - 1));
        return bits;
      };
    });
  }
};

template <class Kernel>
void launch(const Stream& stream, const Kernel& kernel) {
  for_each_thread(stream, kernel, kernel.call.threads());
}

// The width is the largest that divides the array's size. A row's length tells, even in a shard.
template <class T, int kWidth = kPackBytes / sizeof(T)>
void draw(const DropoutDraw& params, const Stream& stream) {
  if constexpr (kWidth > 1) {
    if (params.length % kWidth != 0) return draw<T, kWidth / 2>(params, stream);
  }
  launch(stream, Draw<T, kWidth>{params, params.stream, params.stream_batch, params.row_numbers,
                                 params.row_numbers_batch});
}

}  // namespace

void dropout_draw(const DropoutDraw& params, const Stream& stream) {
  with_type(params.x, [&](auto* x) { draw<std::decay_t<decltype(*x)>>(params, stream); });
}

void dropout_apply(const Dropout& params, const Stream& stream) {
  if (params.x.dtype != params.y.dtype) return launch(stream, Apply<AnyFloat>{params});
  with_type(params.x, [&](auto* x) { launch(stream, Apply<std::decay_t<decltype(*x)>>{params}); });
}

}  // namespace jax_cann::cuda
