// By the steps of docs/operators.md.
#include <algorithm>
#include <array>
#include <cmath>

#include "halves.h"
#include "reference.h"

namespace jax_cann::reference {
namespace {

std::array<uint32_t, 4> philox(uint32_t key_low, uint32_t key_high, uint64_t counter,
                               uint32_t thread) {
  uint32_t a = counter, b = counter >> 32, c = thread, d = 0;
  for (uint32_t round = 0; round < 10; ++round) {
    const uint64_t first = 0xD2511F53ull * a, second = 0xCD9E8D57ull * c;
    a = (second >> 32) ^ b ^ (key_low + round * 0x9E3779B9u);
    c = (first >> 32) ^ d ^ (key_high + round * 0xBB67AE85u);
    b = second;
    d = first;
  }
  return {a, b, c, d};
}

}  // namespace

void dropout_apply(const Dropout& call) {
  for (int64_t entry = 0; entry < call.x_batch.entries(); ++entry) {
    const float keep = call.keep[slice_of(call.keep_batch, entry - entry % call.rows_per_run)];
    const uint8_t* mask = call.mask + slice_of(call.mask_batch, entry) * ((call.length + 7) / 8);
    const int64_t row = slice_of(call.x_batch, entry) * call.length;
    for (int64_t i = 0; i < call.length; ++i) {
      const float factor = std::isnan(keep)           ? keep
                           : mask[i / 8] >> i % 8 & 1 ? 1 / std::min(keep, 1.0f)
                                                      : 0;
      halves::set_value(call.y, entry * call.length + i,
                        keep == 0 ? 0 : halves::value_at(call.x, row + i) * factor);
    }
  }
}

void dropout_draw(const DropoutDraw& call) {
  const bool has_rows = call.length % 8 == 0;
  const uint64_t count = (has_rows ? uint64_t{call.stream[4]} : 1) * call.length;
  const uint64_t threads = 256 * std::clamp<uint64_t>((count + 255) / 256, 1, 624);
  uint64_t width = call.x.dtype == DType::kFloat32 ? 4 : 8;
  while (count % width != 0) width /= 2;
  const int64_t bytes = (call.length + 7) / 8;
  std::fill_n(call.mask, call.x_batch.entries() * bytes, 0);
  for (int64_t entry = 0; entry < call.x_batch.entries(); ++entry) {
    const int64_t first = entry - entry % call.rows_per_run;
    const uint32_t* stream = call.stream + 5 * slice_of(call.stream_batch, first);
    const uint64_t row =
        has_rows ? call.row_numbers[slice_of(call.row_numbers_batch, first)] + (entry - first) : 0;
    const uint64_t offset = uint64_t{stream[2]} << 32 | stream[3];
    const float keep = call.keep[slice_of(call.keep_batch, first)];
    for (int64_t place = 0; place < call.length; ++place) {
      const uint64_t i = row * call.length + place, sweep = i / width / threads;
      const uint64_t block =
          width == 1 ? sweep / 4 : sweep * std::max<uint64_t>(width / 4, 1) + i % width / 4;
      const uint32_t word = philox(stream[1], stream[0], offset / 4 + block,
                                   i / width % threads)[(width == 1 ? sweep : i % width) % 4];
      call.mask[entry * bytes + place / 8] |=
          (static_cast<float>(word) * 0x1p-32f + 0x1p-33f < keep) << place % 8;
    }
  }
  dropout_apply(call);
}

}  // namespace jax_cann::reference
