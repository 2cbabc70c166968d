// Each function checks one call, for any platform. It gives nothing if the result is empty.
#pragma once

#include <optional>

#include "ffi/arguments.h"
#include "ops/dropout/params.h"

namespace jax_cann {

// Rows along the last batch axis form a run where their masks are whole bytes and not shared.
inline Dropout describe_dropout(const Buffer& x, const Buffer& keep, const Buffer& mask,
                                const Buffer& y) {
  require(!y.batch.empty(), "y needs an axis of rows");
  const int64_t length = x.core[0], rows = y.batch.back();
  y.require_core(x.core);
  mask.require_core({length / 8 + (length % 8 != 0)});
  Dropout params = {length,
                    1,
                    x.floats(),
                    x.within(y.batch),
                    keep.as<float>(xla::ffi::DataType::F32),
                    keep.within(y.batch),
                    mask.as<uint8_t>(xla::ffi::DataType::U8),
                    mask.within(y.batch),
                    y.floats()};
  if (length % 8 == 0 && x.batch.back() == rows && mask.batch.back() == rows)
    params.rows_per_run = rows;
  return params;
}

inline std::optional<DropoutDraw> read_dropout_draw(const Arguments& call) {
  call.require_counts(4, 2);
  const Buffer x = call.operand(0, "x", 1), keep = call.operand(1, "keep", 0);
  const Buffer stream = call.operand(2, "stream", 1), numbers = call.operand(3, "row_numbers", 0);
  const Buffer y = call.result(0, "y", 1), mask = call.result(1, "mask", 1);
  stream.require_core({DropoutDraw::kWords});
  require(x.type == y.type, "x and y must have one dtype");
  require(mask.batch == y.batch, "y and mask must have one batch shape");
  const DropoutDraw params = {describe_dropout(x, keep, mask, y),
                              stream.as<uint32_t>(xla::ffi::DataType::U32), stream.within(y.batch),
                              numbers.as<uint32_t>(xla::ffi::DataType::U32),
                              numbers.within(y.batch)};
  if (y.empty()) return std::nullopt;
  require(params.length <= UINT32_MAX, "a row must have fewer than 2^32 elements");
  require(params.rows_per_run == y.batch.back(),
          "several rows need a length that is a multiple of 8");
  return params;
}

inline std::optional<Dropout> read_dropout_apply(const Arguments& call) {
  call.require_counts(3, 1);
  const Buffer y = call.result(0, "y", 1);
  const Dropout params = describe_dropout(call.operand(0, "x", 1), call.operand(1, "keep", 0),
                                          call.operand(2, "mask", 1), y);
  if (y.empty()) return std::nullopt;
  return params;
}

}  // namespace jax_cann
