// The glimpses and the outer product.
#include "reference.h"

#include <vector>

#include "halves.h"

namespace jax_cann::reference {

void glimpse(const Glimpse& call) {
  const Glimpse::Side &from = call.from, &to = call.to;
  std::vector<double> sums(to.batch.slices() * to.height * to.width * call.channels);
  for (int64_t entry = 0; entry < call.corners_batch.entries(); ++entry) {
    const int32_t* corner = call.corners + 2 * slice_of(call.corners_batch, entry);
    for (int64_t pixel = 0; pixel < to.height * to.width; ++pixel) {
      const int64_t y = pixel / to.width + call.sign * int64_t{corner[0]},
                    x = pixel % to.width + call.sign * int64_t{corner[1]};
      if (y < 0 || y >= from.height || x < 0 || x >= from.width) continue;
      const int64_t source = (slice_of(from.batch, entry) * from.height + y) * from.width + x;
      const int64_t target = slice_of(to.batch, entry) * to.height * to.width + pixel;
      for (int64_t c = 0; c < call.channels; ++c)
        sums[target * call.channels + c] += halves::value_at(from.data, source * call.channels + c);
    }
  }
  write_sums(to.data, sums);
}

void ger(const Ger& call) {
  int64_t next = 0;
  for (int64_t entry = 0; entry < call.x1_batch.entries(); ++entry) {
    const int64_t first = slice_of(call.x1_batch, entry) * call.rows,
                  second = slice_of(call.x2_batch, entry) * call.columns;
    for (int64_t i = 0; i < call.rows; ++i) {
      for (int64_t j = 0; j < call.columns; ++j)
        halves::set_value(
            {call.y, call.x1.dtype}, next++,
            halves::value_at(call.x1, first + i) * halves::value_at(call.x2, second + j));
    }
  }
}

void ger_grad(const GerGrad& call) {
  const int64_t kept = call.sums_rows ? call.columns : call.rows,
                summed = call.sums_rows ? call.rows : call.columns;
  for (int64_t entry = 0; entry < call.dy_batch.entries(); ++entry) {
    const int64_t dy = slice_of(call.dy_batch, entry) * kept * summed,
                  other = slice_of(call.other_batch, entry) * summed;
    for (int64_t i = 0; i < kept; ++i) {
      double sum = 0;
      for (int64_t j = 0; j < summed; ++j)
        sum += double{halves::value_at(call.dy,
                                       dy + (call.sums_rows ? j * kept + i : i * summed + j))} *
               halves::value_at(call.other, other + j);
      halves::set_value(call.gradient, entry * kept + i, sum);
    }
  }
}

}  // namespace jax_cann::reference
