#include "base/streaming.h"
#include "ops/extract_glimpse/small_windows.h"

namespace jax_cann::JAX_CANN_ISA::extract_glimpse {
namespace {

// The part of `to` that one entry's `from` covers. Columns count elements, not pixels.
struct Overlap {
  Range rows;
  Range columns;
  Elements first;  // the element of `from` at its top left
};

JAX_CANN_INLINE Overlap overlap_of(const Glimpse& params, int64_t entry) {
  const Glimpse::Side &from = params.from, &to = params.to;
  const int32_t* corner = params.corners + 2 * params.corners_batch.slice_of(entry);
  const int64_t down = int64_t{corner[0]} * params.sign, right = int64_t{corner[1]} * params.sign;
  const Range rows = {most(-down, 0), least(from.height - down, to.height)};
  const Range columns = {most(-right, 0), least(from.width - right, to.width)};
  if (rows.size() <= 0 || columns.size() <= 0) return {{0, 0}, {0, 0}, from.data};
  const int64_t line = from.batch.slice_of(entry) * from.height + rows.begin + down;
  return {rows,
          {columns.begin * params.channels, columns.end * params.channels},
          from.data + (line * from.width + columns.begin + right) * params.channels};
}

// Picks the width of the moves once, since a window's rows are often a few bytes long. The last
// lines ask for those at `next`, which the hardware cannot guess.
template <int kPiece = sizeof(Words)>
JAX_CANN_INLINE void copy_lines(char* to, int64_t to_line, const char* from, int64_t from_line,
                                int64_t lines, int64_t bytes, const char* next) {
  if constexpr (kPiece > 2) {
    if (bytes < kPiece)
      return copy_lines<kPiece / 2>(to, to_line, from, from_line, lines, bytes, next);
  }
  if (bytes <= 2 * kPiece) {
    for (; lines > 0; --lines, to += to_line, from += from_line) copy_few<kPiece>(to, from, bytes);
    return;
  }
  const int64_t ahead = least(ceil_div(4096, bytes), lines);
  for (; lines > 0; --lines, to += to_line, from += from_line) {
    const int64_t later =
        lines > ahead ? ahead * from_line : (next - from) + (ahead - lines) * from_line;
    for (int64_t i = 0; i < bytes - 2 * kPiece; i += 2 * kPiece) {
      prefetch(from, i + later);
      prefetch(to, i + ahead * to_line);
      copy_few<kPiece>(to + i, from + i, 2 * kPiece);
    }
    prefetch(from, later + bytes - 1);
    copy_few<kPiece>(to + bytes - 2 * kPiece, from + bytes - 2 * kPiece, 2 * kPiece);
  }
}

JAX_CANN_INLINE void stream_lines(char* to, int64_t to_line, const char* from, int64_t from_line,
                                  int64_t lines, int64_t bytes) {
  for (; lines > 0; --lines, to += to_line, from += from_line) {
    for_each_burst(to, bytes, [&](int64_t first, int64_t size) JAX_CANN_INLINE_LAMBDA {
      prefetch_run(from, first + from_line, kBurstBytes);
      stream_bytes(to + first, from + first, size);
    });
  }
}

// With one source of the same dtype there is nothing to compute.
__attribute__((noinline)) void copy_rows(const Glimpse& params, int64_t slice, Range rows,
                                         bool streams) {
  const int64_t size = size_of(params.to.data.dtype);
  const int64_t from_line = params.from.width * params.channels * size;
  const int64_t line = params.to.width * params.channels * size;
  const Overlap overlap = overlap_of(params, slice);
  const int64_t bytes = overlap.columns.size() * size;
  char* const image = static_cast<char*>(params.to.data.data) + slice * params.to.height * line;
  const bool has_gaps = bytes < line || overlap.rows.size() < params.to.height;
  if (streams && !has_gaps && line >= kBurstBytes) {
    const char* from = static_cast<char*>(overlap.first.data) + rows.begin * from_line;
    return stream_lines(image + rows.begin * line, line, from, from_line, rows.size(), line);
  }
  const int64_t next_slice = least(slice + 1, params.to.batch.slices() - 1);
  const char* const next_window = static_cast<char*>(overlap_of(params, next_slice).first.data);
  // Rows with gaps are cleared first, few enough at a time to stay in the cache.
  const int64_t step = has_gaps ? ceil_div(16384, line) : rows.size();
  for (int64_t top = rows.begin; top < rows.end; top += step) {
    const Range block = rows.from(top, step), copied = block.within(overlap.rows);
    if (has_gaps) std::memset(image + top * line, 0, block.size() * line);
    if (copied.size() <= 0) continue;
    const char* from =
        static_cast<char*>(overlap.first.data) + (copied.begin - overlap.rows.begin) * from_line;
    const char* next =
        copied.end < overlap.rows.end ? from + copied.size() * from_line : next_window;
    copy_lines(image + copied.begin * line + overlap.columns.begin * size, line, from, from_line,
               copied.size(), bytes, next);
  }
}

// Adds the sources in order, in float32, a block of whole or partial rows at a time.
__attribute__((noinline)) void sum_rows(const Glimpse& params, int64_t slice, Range rows) {
  constexpr int64_t kBlockFloats = 8192;
  const int64_t from_line = params.from.width * params.channels;
  const int64_t line = params.to.width * params.channels;
  const int64_t block_rows = most(kBlockFloats / line, 1);
  for (int64_t top = rows.begin; top < rows.end; top += block_rows) {
    for (int64_t left = 0; left < line; left += kBlockFloats) {
      const Range ys = rows.from(top, block_rows), xs = Range{0, line}.from(left, kBlockFloats);
      const int64_t count = ys.size() * xs.size();
      float sums[kBlockFloats + kLanes];
      std::memset(sums, 0, (count + kLanes) * sizeof(float));
      for (int64_t sharer = 0; sharer < params.to.batch.sharers(); ++sharer) {
        const Overlap overlap = overlap_of(params, params.to.batch.entry_of(slice, sharer));
        const Range shared_rows = overlap.rows.within(ys), columns = overlap.columns.within(xs);
        with_type(overlap.first, [&](const auto* first) {
          for (int64_t y = shared_rows.begin; y < shared_rows.end; ++y) {
            for (int64_t x = columns.begin; x < columns.end; x += kLanes) {
              float* sum = sums + (y - top) * xs.size() + x - left;
              const auto* source =
                  first + (y - overlap.rows.begin) * from_line + (x - overlap.columns.begin);
              store(sum, load(sum) + load_first(source, columns.end - x));
            }
          }
        });
      }
      with_type(params.to.data + (slice * params.to.height + top) * line + left, [&](auto* out) {
        for (int64_t i = 0; i < count; i += kLanes) store_first(out + i, load(sums + i), count - i);
      });
    }
  }
}

}  // namespace

void glimpse(const Glimpse& params, const Workers& workers) {
  const Glimpse::Side& to = params.to;
  const bool is_copy = to.batch.sharers() == 1 && to.data.dtype == params.from.data.dtype;
  const double cycles = (10 + 0.4 * to.width * params.channels) * most(to.batch.sharers(), 1);
  if (is_copy && SmallWindows::suit(params)) {
    return workers.for_ranges(to.batch.slices(), cycles * to.height, [&](Range slices) {
      SmallWindows(params).copy(
          slices, [&](int64_t slice) { copy_rows(params, slice, {0, to.height}, false); });
    });
  }
  const int64_t line_bytes = to.width * params.channels * size_of(to.data.dtype);
  const Streaming streaming("glimpse", to.batch.slices() * to.height * line_bytes,
                            {line_bytes, params.sign, is_copy});
  workers.for_runs(to.batch.slices(), to.height, cycles, [&](int64_t slice, Range rows) {
    is_copy ? copy_rows(params, slice, rows, streaming.is_on()) : sum_rows(params, slice, rows);
  });
}

}  // namespace jax_cann::JAX_CANN_ISA::extract_glimpse
