#include "base/streaming.h"
#include "ops/ger/params.h"
#include "simd/vector.h"

namespace jax_cann::JAX_CANN_ISA::ger {
namespace {

// A row of a vector or more.
template <class T>
JAX_CANN_INLINE void scale_row(const T* source, Floats factor, T* row, int64_t count) {
  // One unaligned vector at each end, so that no store in between straddles two cache lines.
  store(row, load(source) * factor);
  const int64_t aligned = kLanes - reinterpret_cast<uintptr_t>(row) / sizeof(T) % kLanes;
  JAX_CANN_UNROLL_SOME
  for (int64_t j = aligned; j < count - kLanes; j += kLanes) {
    store(row + j, load(source + j) * factor);
  }
  store(row + count - kLanes, load(source + count - kLanes) * factor);
}

// The same past the caches, for a run of rows that lie `stride` apart.
template <class T>
void stream_rows(const T* factors, Range run, const T* source, T* y, int64_t stride,
                 int64_t count) {
  // A line that two rows share is read first, and until then no later store can finish.
  const bool shares_lines = stride * sizeof(T) % kCacheLine != 0;
  const int64_t ahead = (ceil_div(4096 / sizeof(T), count) + 1) * stride;
  for (int64_t i = run.begin; i < run.end; ++i) {
    if (shares_lines) prefetch(y, i * stride + ahead);
    const Floats factor = load_splat(factors + i);
    stream_changed(y + i * stride, source, count,
                   [&](Floats values) JAX_CANN_INLINE_LAMBDA { return values * factor; });
  }
}

// kLanes rows fill `columns` whole vectors, each with its own pattern of rows and columns.
template <class T>
void scale_short_rows(const T* factors, Range run, const T* source, T* y, int64_t columns) {
  Ints rows[kLanes];
  Floats values[kLanes];
  for (int32_t k = 0, width = static_cast<int32_t>(columns); k < width; ++k) {
    const Ints elements = lane_numbers() + k * kLanes;
    rows[k] = elements / width;
    values[k] = permute(load_first(source, columns), elements % width);
  }
  y += run.begin * columns;
  for (int64_t i = run.begin, left = run.size() * columns; left > 0; i += kLanes) {
    const Floats some_factors = load_first(factors + i, run.end - i);
    for (int64_t k = 0; k < columns && left > 0; ++k, y += kLanes, left -= kLanes)
      store_first(y, values[k] * permute(some_factors, rows[k]), left);
  }
}

}  // namespace

void ger(const Ger& params, const Workers& workers) {
  // Long rows are cut up, so that a few of them still occupy every thread.
  constexpr int64_t kPieceColumns = 1 << 14;
  const int64_t rows = params.rows, columns = params.columns;
  const int64_t pieces = ceil_div(columns, kPieceColumns);
  const double cycles = (columns < kLanes ? 0 : 10) + 0.4 * least(columns, kPieceColumns);
  const int64_t row_bytes = columns * size_of(params.x1.dtype);
  const bool can_stream = row_bytes % kCacheLine == 0 || row_bytes >= kBurstBytes;
  const Streaming streaming("ger", can_stream ? params.x1_batch.entries() * rows * row_bytes : 0,
                            {columns, static_cast<int64_t>(params.x1.dtype)});
  with_type(params.x1, [&](auto* x1) {
    using Pointer = decltype(x1);
    workers.for_runs(
        params.x1_batch.entries() * pieces, rows, cycles, [&](int64_t strip, Range run) {
          const int64_t entry = strip / pieces;
          const int64_t number = strip % pieces;
          const Range piece = {columns / pieces * number,
                               number + 1 == pieces ? columns : columns / pieces * (number + 1)};
          const Pointer factors = x1 + params.x1_batch.slice_of(entry) * rows;
          const Pointer x2 =
              static_cast<Pointer>(params.x2.data) + params.x2_batch.slice_of(entry) * columns;
          const Pointer y = static_cast<Pointer>(params.y) + entry * rows * columns;
          if (columns < kLanes) return scale_short_rows(factors, run, x2, y, columns);
          if (streaming.is_on())
            return stream_rows(factors, run, x2 + piece.begin, y + piece.begin, columns,
                               piece.size());
          for (int64_t i = run.begin; i < run.end; ++i) {
            scale_row(x2 + piece.begin, load_splat(factors + i), y + i * columns + piece.begin,
                      piece.size());
          }
        });
  });
}

}  // namespace jax_cann::JAX_CANN_ISA::ger
