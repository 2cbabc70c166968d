// dy times a vector. One task makes a run of the gradient, from blocks of dy in a fixed order.
#include "ops/ger/params.h"
#include "simd/shuffle.h"
#include "simd/tiles.h"

namespace jax_cann::JAX_CANN_ISA {
namespace {

// Each block is summed on its own, which also keeps long sums accurate.
constexpr int64_t kBlockRows = 64, kBlockColumns = 1024;

template <class T>
struct Block {
  const T* data;
  int64_t stride;
  int64_t rows;
  int64_t columns;

  // Lanes past the columns are 0.
  JAX_CANN_INLINE Floats at(int64_t row, int64_t column) const {
    prefetch(data, (row + 4) * stride + column);
    const T* const first = data + row * stride + column;
    if (__builtin_expect(columns - column >= kLanes, true)) return load(first);
    // A whole vector with a mask is cheaper than a part of one.
    return keep_where(lane_numbers() < static_cast<int32_t>(columns - column),
                      load_first(first, (rows - 1 - row) * stride + columns - column));
  }
};

// sums[j] += the sum over i of dy[i][j] * factors[i]
template <class T>
void add_rows(const Block<T> dy, const float* factors, float* sums) {
  Floats parts[kBlockColumns / kLanes];
  std::memset(parts, 0, ceil_div(dy.columns, kLanes) * sizeof(Floats));
  for (int64_t i = 0; i < dy.rows; ++i) {
    const Floats factor = splat(factors[i]);
    Floats* part = parts;
    for (int64_t j = 0; j < dy.columns; j += kLanes, ++part)
      *part = mul_add(dy.at(i, j), factor, *part);
  }
  for (int64_t j = 0; j < dy.columns; j += kLanes)
    store(sums + j, load(sums + j) + parts[j / kLanes]);
}

// sums[i] += the sum over j of dy[i][j] * factors[j]
template <class T>
void add_columns(const Block<T> dy, const float* factors, float* sums) {
  for (int64_t first = 0; first < dy.rows; first += kLanes) {
    Floats parts[kLanes] = {};
    for (int64_t i = first; i < least(first + kLanes, dy.rows); ++i) {
      Floats part = {};
      for (int64_t j = 0; j < dy.columns; j += kLanes)
        part = mul_add(dy.at(i, j), load(factors + j), part);
      parts[i - first] = part;
    }
    store(sums + first, load(sums + first) + sum_each(parts));
  }
}

}  // namespace

void ger_grad(const GerGrad& params, const Workers& workers) {
  const bool sums_rows = params.sums_rows;
  const int64_t kept = sums_rows ? params.columns : params.rows,
                summed = sums_rows ? params.rows : params.columns;
  const int64_t run_size = sums_rows ? kBlockColumns : kBlockRows,
                step = sums_rows ? kBlockRows : kBlockColumns;
  const int64_t runs = ceil_div(kept, run_size);
  const double cycles = 100 + 0.3 * least(kept, run_size) * summed;
  workers.for_each(params.dy_batch.entries() * runs, cycles, [&](int64_t task) {
    const int64_t entry = task / runs;
    const Range run = Range{0, kept}.from(task % runs * run_size, run_size);
    const Image other =
        image_of(params.other, params.other_batch.slice_of(entry), 1, summed, false);
    float sums[kBlockColumns], factors[kBlockColumns + kLanes];
    std::memset(sums, 0, round_up(run.size(), kLanes) * sizeof(float));
    for_each_piece({0, summed}, step, [&](Range piece) {
      read_planes(other, {{0, 1}, piece}, factors, kBlockColumns);
      store(factors + piece.size(), Floats{});
      const Range rows = sums_rows ? piece : run, columns = sums_rows ? run : piece;
      const int64_t first_row = params.dy_batch.slice_of(entry) * params.rows + rows.begin;
      with_type(params.dy + (first_row * params.columns + columns.begin), [&](const auto* data) {
        const Block<std::decay_t<decltype(*data)>> dy = {data, params.columns, rows.size(),
                                                         columns.size()};
        sums_rows ? add_rows(dy, factors, sums) : add_columns(dy, factors, sums);
      });
    });
    write_planes(image_of(params.gradient, entry, 1, kept, false), {{0, 1}, run}, sums,
                 kBlockColumns);
  });
}

}  // namespace jax_cann::JAX_CANN_ISA
