// Applies a saved mask.
#include "ops/dropout/scale.h"

namespace jax_cann::JAX_CANN_ISA::dropout {
namespace {

template <class X, class Y>
void apply_pairs(const Run& run, const X* x, Y* y, Range pairs) {
  const Scaler scaler(run.keep, run.streams);
  const Words lane_bits = (Words{} + 1) << bits_as<Words>(lane_numbers());
  const uint8_t* const mask = run.mask;
  const auto apply = [&](int64_t at, int64_t count) JAX_CANN_INLINE_LAMBDA {
    uint32_t bits = 0;
    std::memcpy(&bits, mask + at / 8, ceil_div(count, 8));
    const Mask kept[2] = {(lane_bits & bits) != 0, (lane_bits << kLanes & bits) != 0};
    scaler.scale(x + at, kept, y + at, count);
  };
  const int64_t end = least(pairs.end * kPairSize, run.size);
  int64_t at = pairs.begin * kPairSize;
  for (; at + kPairSize <= end; at += kPairSize) apply(at, kPairSize);
  if (at < end) apply(at, (end - at) % kPairSize);
}

}  // namespace

void dropout_apply(const Dropout& params, const Workers& workers) {
  const int64_t pairs = ceil_div(params.rows_per_run * params.length, kPairSize);
  const Streaming streaming = streaming_of("dropout_apply", params);
  workers.for_runs(run_count(params), pairs, 0.5 * kPairSize, [&](int64_t index, Range range) {
    const Run run = run_of(params, index, streaming);
    with_type(run.x, [&](const auto* x) {
      with_type(run.y, [&](auto* y) { apply_pairs(run, x, y, range); });
    });
  });
}

}  // namespace jax_cann::JAX_CANN_ISA::dropout
