#include "ffi/call.h"
#include "ops/dropout/params.h"

namespace jax_cann {
namespace {

using xla::ffi::DataType;

// Rows along the last batch axis form a run where their masks are whole bytes and not shared.
Dropout describe(const Buffer& x, const Buffer& keep, const Buffer& mask, const Buffer& y) {
  require(!y.batch.empty(), "y needs an axis of rows");
  const int64_t length = x.core[0], rows = y.batch.back();
  y.require_core(x.core);
  mask.require_core({length / 8 + (length % 8 != 0)});
  Dropout params = {length,
                    1,
                    x.floats(),
                    x.within(y.batch),
                    keep.as<float>(DataType::F32),
                    keep.within(y.batch),
                    mask.as<uint8_t>(DataType::U8),
                    mask.within(y.batch),
                    y.floats()};
  if (length % 8 == 0 && x.batch.back() == rows && mask.batch.back() == rows)
    params.rows_per_run = rows;
  return params;
}

void draw(const Call& call) {
  call.require_counts(4, 2);
  const Buffer x = call.operand(0, "x", 1), keep = call.operand(1, "keep", 0);
  const Buffer stream = call.operand(2, "stream", 1), numbers = call.operand(3, "row_numbers", 0);
  const Buffer y = call.result(0, "y", 1), mask = call.result(1, "mask", 1);
  stream.require_core({DropoutDraw::kWords});
  require(x.type == y.type, "x and y must have one dtype");
  require(mask.batch == y.batch, "y and mask must have one batch shape");
  const DropoutDraw params = {describe(x, keep, mask, y), stream.as<uint32_t>(DataType::U32),
                              stream.within(y.batch), numbers.as<uint32_t>(DataType::U32),
                              numbers.within(y.batch)};
  if (y.empty()) return;
  require(params.length <= UINT32_MAX, "a row must have fewer than 2^32 elements");
  require(params.rows_per_run == y.batch.back(),
          "several rows need a length that is a multiple of 8");
  run_dropout_draw(params, call.workers());
}

void apply(const Call& call) {
  call.require_counts(3, 1);
  const Buffer y = call.result(0, "y", 1);
  const Dropout params =
      describe(call.operand(0, "x", 1), call.operand(1, "keep", 0), call.operand(2, "mask", 1), y);
  if (!y.empty()) run_dropout_apply(params, call.workers());
}

}  // namespace

std::vector<Handler> dropout_handlers() {
  return {handler<draw>("jax_cann_dropout_draw_v1"), handler<apply>("jax_cann_dropout_apply_v1")};
}

}  // namespace jax_cann
