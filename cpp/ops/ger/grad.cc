// dy times a vector. A task sums a span of dy into a run of the gradient, a block at a time. The
// shapes alone fix the order of the sums.
#include "base/memory.h"
#include "ops/ger/params.h"
#include "simd/parts.h"
#include "simd/shuffle.h"
#include "simd/tiles.h"

namespace jax_cann::JAX_CANN_ISA::ger {
namespace {

// Each block is summed on its own, which also keeps long sums accurate.
constexpr int64_t kBlockRows = 64, kBlockColumns = 1024;

template <class T>
struct Block {
  const T* data;
  int64_t stride;
  int64_t rows;
  int64_t columns;
  const T* end;  // of dy

  JAX_CANN_INLINE Floats at(int64_t row, int64_t column) const {
    const T* const first = data + row * stride + column;
    prefetch(first, most(4 * stride, kStreamAhead));
    return load(first);
  }

  // The columns after the last whole vector. Other lanes are arbitrary.
  JAX_CANN_INLINE Floats rest_of(int64_t row) const {
    const T* const first = data + row * stride + whole_columns();
    prefetch(first, most(4 * stride, kStreamAhead));
    return load_first(first, end - first);
  }
  int64_t whole_columns() const { return columns & -kLanes; }
};

// Several rows at once, because each sum must wait for the one before.
template <int kRows, class T>
JAX_CANN_INLINE void add_some_rows(const Block<T>& dy, int64_t first, const float* factors,
                                   Floats* parts) {
  Floats factor[kRows];
  JAX_CANN_UNROLL
  for (int k = 0; k < kRows; ++k) factor[k] = splat(factors[first + k]);
  const auto add = [&](auto row_at) JAX_CANN_INLINE_LAMBDA {
    Floats sum = row_at(first) * factor[0];
    JAX_CANN_UNROLL
    for (int k = 1; k < kRows; ++k) sum = mul_add(row_at(first + k), factor[k], sum);
    *parts++ += sum;
  };
  for (int64_t j = 0; j < dy.whole_columns(); j += kLanes)
    add([&](int64_t i) JAX_CANN_INLINE_LAMBDA { return dy.at(i, j); });
  if (dy.whole_columns() < dy.columns)
    add([&](int64_t i) JAX_CANN_INLINE_LAMBDA { return dy.rest_of(i); });
}

// sums[j] += the sum over i of dy[i][j] * factors[i]
template <class T>
void add_rows(const Block<T> dy, const float* factors, float* sums) {
  Floats parts[kBlockColumns / kLanes];
  std::memset(parts, 0, ceil_div(dy.columns, kLanes) * sizeof(Floats));
  int64_t i = 0;
  for (; i + 4 <= dy.rows; i += 4) add_some_rows<4>(dy, i, factors, parts);
  for (; i < dy.rows; ++i) add_some_rows<1>(dy, i, factors, parts);
  for (int64_t j = 0; j < dy.columns; j += kLanes)
    store(sums + j, load(sums + j) + parts[j / kLanes]);
}

// sums[i] += the sum over j of dy[i][j] * factors[j]
template <class T>
void add_columns(const Block<T> dy, const float* factors, float* sums) {
  const int64_t whole = dy.whole_columns();
  const Mask is_rest = lane_numbers() < static_cast<int32_t>(dy.columns - whole);
  for (int64_t first = 0; first < dy.rows; first += kLanes) {
    Floats parts[kLanes] = {};
    const int64_t count = least(kLanes, dy.rows - first);
    for (int64_t k = 0; k < count; ++k) {
      Floats part = {};
      if (whole < dy.columns)
        part = keep_where(is_rest, dy.rest_of(first + k) * load(factors + whole));
      for (int64_t j = 0; j < whole; j += kLanes)
        part = mul_add(dy.at(first + k, j), load(factors + j), part);
      parts[k] = part;
    }
    store(sums + first, load(sums + first) + sum_each(parts));
  }
}

// `run` is along the gradient, and `span` along the other vector.
void sum_span(const GerGrad& params, int64_t entry, Range run, Range span, const Image& total) {
  const bool sums_rows = params.sums_rows;
  const int64_t size = params.rows * params.columns;
  const Image other =
      image_of(params.other, params.other_batch.slice_of(entry), 1, params.summed(), false);
  float sums[kBlockColumns], factors[kBlockColumns];
  std::memset(sums, 0, round_up(run.size(), kLanes) * sizeof(float));
  with_type(params.dy + params.dy_batch.slice_of(entry) * size, [&](const auto* dy) {
    const auto block = [&](Range rows, Range columns) {
      return Block<std::decay_t<decltype(*dy)>>{dy + rows.begin * params.columns + columns.begin,
                                                params.columns, rows.size(), columns.size(),
                                                dy + size};
    };
    for_each_piece(span, kBlockColumns, [&](Range piece) {
      store(factors + (piece.size() - 1) / kLanes * kLanes, Floats{});
      read_planes(other, {{0, 1}, piece}, factors, kBlockColumns);
      if (!sums_rows) return add_columns(block(run, piece), factors, sums);
      for_each_piece(piece, kBlockRows, [&](Range rows) {
        add_rows(block(rows, run), factors + (rows.begin - piece.begin), sums);
      });
    });
  });
  write_planes(total, {{0, 1}, run}, sums, kBlockColumns);
}

// Fills `spans` totals for each entry, which follow each other.
void sum_spans(const GerGrad& params, int64_t run_size, int64_t spans, Elements totals,
               const Workers& workers) {
  const int64_t kept = params.kept(), runs = ceil_div(kept, run_size);
  const int64_t span_size = ceil_div(params.summed(), spans), run = least(kept, run_size);
  const double cycles = 100 + 0.3 * run * span_size + 3.0 * (params.sums_rows ? span_size : run);
  workers.for_each(params.dy_batch.entries() * spans * runs, cycles, [&](int64_t task) {
    const int64_t total = task / runs;
    sum_span(params, total / spans, Range{0, kept}.from(task % runs * run_size, run_size),
             Range{0, params.summed()}.from(total % spans * span_size, span_size),
             image_of(totals, total, 1, kept, false));
  });
}

}  // namespace

void ger_grad(const GerGrad& params, const Workers& workers) {
#if defined(JAX_CANN_SANITIZE)
  constexpr int64_t kTaskValues = 256;  // so that random calls go both ways
#else
  constexpr int64_t kTaskValues = 64 << 10;
#endif
  constexpr int64_t kWantedTasks = 64;
  const int64_t kept = params.kept(), summed = params.summed();
  const int64_t run_size = params.sums_rows || params.columns * kBlockColumns <= kTaskValues
                               ? kBlockColumns
                               : kBlockRows;
  // A short gradient has too few runs to occupy the threads, so its sums are cut up as well.
  const int64_t spans =
      least(kWantedTasks / ceil_div(kept, run_size), least(kept, run_size) * summed / kTaskValues);
  if (spans <= 1) return sum_spans(params, run_size, 1, params.gradient, workers);

  const Scratch scratch(params.dy_batch.entries() * spans * kept * sizeof(float));
  sum_spans(params, run_size, spans, {scratch.as<float>(), DType::kFloat32}, workers);
  add_up_parts(scratch.as<float>(), params.dy_batch.entries(), spans, kept, params.gradient,
               workers);
}

}  // namespace jax_cann::JAX_CANN_ISA::ger
