// The choice of a call, and those of the glimpses, dropout and the outer product.
#include "builder.h"

namespace jax_cann {

Case Builder::build() {
  (this->*pick({&Builder::sampling, &Builder::sampling, &Builder::sampling, &Builder::lattice,
                &Builder::turned, &Builder::group, &Builder::glimpse, &Builder::dropout,
                &Builder::ger, &Builder::clouds, &Builder::interpolation, &Builder::attention,
                &Builder::roi_align, &Builder::nms}))();
  return case_;
}

void Builder::glimpse() {
  const bool forward = below(2);
  const int64_t channels = pick({1, 2, 3, 40});
  const auto side = [&](bool is_result) {
    const BatchMap batch = is_result && forward ? whole() : shared();
    const int64_t height = !is_result && below(8) == 0 ? 0 : size(100), width = size(300);
    return Glimpse::Side{array(is_result, dtype(), batch.slices() * height * width * channels),
                         batch, height, width};
  };
  const BatchMap corners = shared();
  case_.slack = forward ? 0 : 1e-6f;
  // Near corners keep most small windows inside their images.
  const int32_t reach = pick({1, 20});
  finish("glimpse",
         Glimpse{side(false), side(true), channels,
                 integers(2 * corners.slices(), 1 - reach, reach), corners, forward ? 1 : -1},
         reference::glimpse, run_glimpse);
}

void Builder::dropout() {
  const bool draws = below(2), has_rows = below(2);
  if (!has_rows) batch_[1] = 1;
  const int64_t length = size(has_rows ? 50000 : 700000) * (has_rows ? 8 : pick({1, 1, 2}));
  const int64_t entries = whole().entries(), mask_bytes = entries * ceil_div(length, 8);
  const DType type = dtype();
  const auto random_bits = [&](int64_t) { return static_cast<uint32_t>(random_()); };
  const Dropout params = {
      length,
      batch_[1],
      array(false, type, entries * length),
      whole(),
      filled<float>(entries,
                    [&](int64_t) { return pick<float>({0.5f, 0.9f, 0.1f, 0, 1, INFINITY, -1}); }),
      whole(),
      draws ? static_cast<uint8_t*>(result(DType::kFloat32, mask_bytes).data)
            : filled<uint8_t>(mask_bytes, random_bits),
      whole(),
      array(true, draws ? type : dtype(), entries * length)};
  if (!draws)
    return finish("dropout_apply", params, reference::dropout_apply, run_dropout_apply,
                  cuda::dropout_apply);
  // An offset whose counter is about to carry, and any number of rows.
  const auto stream_word = [&](int64_t i) {
    const bool is_offset = i == DropoutDraw::kOffsetHigh || i == DropoutDraw::kOffsetLow;
    return is_offset ? UINT32_MAX : pick({random_bits(i), 0u, 3u, 1000u});
  };
  const BatchMap one(batch_, Shape{1, 1});
  finish("dropout_draw",
         DropoutDraw{params, filled<uint32_t>(DropoutDraw::kWords, stream_word), one,
                     filled<uint32_t>(entries, random_bits), whole()},
         reference::dropout_draw, run_dropout_draw, cuda::dropout_draw);
}

void Builder::ger() {
  const bool is_tall = below(2);
  const int64_t side = size(60), length = size(20000) * (is_large_ ? 1 : pick({1, 1, 30}));
  const int64_t rows = is_tall ? length : side, columns = is_tall ? side : length;
  const BatchMap first = shared(), second = shared();
  const DType type = dtype();
  if (below(2)) {
    const bool sums_rows = below(2);
    const int64_t summed = sums_rows ? rows : columns, kept = sums_rows ? columns : rows;
    GerGrad params = {rows,      columns,
                      sums_rows, array(false, type, first.slices() * rows * columns),
                      first,     array(false, dtype(), second.slices() * summed),
                      second,    array(true, dtype(), whole().entries() * kept)};
    case_.slack = 1e-7f * summed;
    return finish("ger_grad", params, reference::ger_grad, run_ger_grad);
  }
  Ger params = {rows,
                columns,
                array(false, type, first.slices() * rows),
                first,
                array(false, type, second.slices() * columns),
                second,
                array(true, type, whole().entries() * rows * columns).data};
  finish("ger", params, reference::ger, run_ger);
}

Case random_case(uint64_t seed) { return Builder(seed).build(); }

}  // namespace jax_cann
