// Random calls of the detectors' operators.
#include "builder.h"

namespace jax_cann {

void Builder::attention() {
  const int direction = below(3);
  std::vector<Attention::Level> levels;
  int32_t pixels = 0;
  for (int64_t left = 1 + below(4); left > 0; --left) {
    const int32_t height = below(12) + levels.empty(), width = 1 + below(20);
    levels.push_back({height, width, pixels});
    pixels += height * width;
  }
  const int64_t heads = pick({1, 2, 3, 8}),
                depth = direction == 2 && below(16) == 0 ? 0 : awkward();
  const int64_t queries = direction == 1 && below(16) == 0 ? 0
                          : is_large_                      ? size(150)
                                                           : 1 + below(9);
  const int64_t points = direction != 2 && below(16) == 0 ? 0 : 1 + below(5);
  const int64_t count = queries * heads * levels.size() * points;
  const BatchMap value = shared(), locations = shared(), weights = shared(),
                 y = direction == 0 ? whole() : shared();
  const DType type = dtype();
  const bool has_holes = below(4) == 0;
  const auto location = [&](int64_t) {
    return below(16) ? between(-0.2f, 1.2f)
                     : pick<float>({NAN, INFINITY, -INFINITY, 3e38f, -1e9f, 1e8f, 0, 1, 0.5f});
  };
  Attention params = {
      levels,
      pixels,
      heads,
      depth,
      queries,
      points,
      array(direction == 1, direction == 1 ? DType::kFloat32 : type,
            value.slices() * pixels * heads * depth, has_holes),
      value,
      filled<float>(locations.slices() * count * 2, location),
      locations,
      filled<float>(weights.slices() * count, [&](int64_t) { return between(-1, 1); }),
      weights,
      array(direction == 0, type, y.slices() * queries * heads * depth),
      y};
  case_.slack = 3e-4f;
  case_.cuda_uses_atomics = direction == 1;
  if (direction == 0)
    return finish("attention", params, reference::attention<0>, run_attention_forward,
                  cuda::attention_forward);
  if (direction == 1)
    return finish("attention_grad_value", params, reference::attention<1>, run_attention_grad_value,
                  cuda::attention_grad_value);
  params.location_gradient =
      static_cast<float*>(array(true, DType::kFloat32, whole().entries() * count * 2).data);
  params.weight_gradient =
      static_cast<float*>(array(true, DType::kFloat32, whole().entries() * count).data);
  finish("attention_grad_points", params, reference::attention<2>, run_attention_grad_points,
         cuda::attention_grad_points);
}

void Builder::roi_align() {
  const bool forward = below(2), is_whole = below(4) == 0;
  const auto maybe = [&](bool may_be_empty, int64_t count) {
    return static_cast<int32_t>(may_be_empty && below(24) == 0 ? 0 : count);
  };
  const Binning binning = {maybe(forward, 1 + below(3)),
                           maybe(forward, 1 + below(20)),
                           maybe(forward, awkward()),
                           maybe(!forward, 1 + below(4)),
                           maybe(!forward, below(16) ? 1 + below(7) : 70),
                           pick({1.0f, 1.0f, 0.25f, 0.3f}),
                           pick({0, 0, 1, 2, 3}),
                           below(2) == 0};
  const int64_t channels = is_large_ ? pick({40, 140}) : pick<int64_t>({1, 3, awkward()});
  const int64_t count = maybe(!forward, is_large_ ? size(24) : 1 + below(6));
  const BatchMap x = shared(), boxes = shared(), y = forward ? whole() : shared();
  const auto field = [&](int64_t i) {
    if (below(40) == 0)
      return pick<float>({NAN, INFINITY, -INFINITY, 3e38f, -3e38f, 1e12f, -900, 900});
    if (i % 5 == 0) return static_cast<float>(below(16) ? below(binning.images + 1) : -1);
    const float share = i % 5 < 3 ? between(-0.2f, 0.8f) : between(0.3f, 1.3f);
    const float corner = share * (i % 5 % 2 ? binning.width : binning.height) / binning.scale;
    return is_whole ? std::round(corner) : corner;
  };
  const DType type = dtype();
  const RoiAlign params = {binning,
                           channels,
                           count,
                           below(2) == 0,
                           array(!forward, forward ? type : DType::kFloat32,
                                 x.slices() * binning.images * channels * binning.pixels()),
                           x,
                           filled<float>(boxes.slices() * count * 5, field),
                           boxes,
                           array(forward, type, y.slices() * count * channels * binning.bins()),
                           y};
  case_.slack = 3e-4f;
  case_.cuda_uses_atomics = !forward;
  if (forward)
    return finish("roi_align", params, reference::roi_align<true>, run_roi_align_forward,
                  cuda::roi_align_forward);
  finish("roi_align_grad", params, reference::roi_align<false>, run_roi_align_grad,
         cuda::roi_align_grad);
}

void Builder::nms() {
  const int64_t count = below(16) == 0 ? 0 : size(3000) * (is_large_ ? 1 : pick({1, 9})),
                most_kept = 1 + below(2 * count + 1);
  const BatchMap boxes = shared(), scores = shared(), classes = shared(), threshold = shared();
  const bool is_whole = below(2);
  const auto number = [&](float value) {
    if (below(64) == 0) return pick<float>({NAN, INFINITY, -INFINITY, 3e38f, -3e38f, -0.0f});
    return is_whole ? std::round(value) : value;
  };
  const auto corner = [&](int64_t i) {
    return number(i % 4 < 2 ? between(0, 24) : between(20, 44));
  };
  const auto limit = [&](int64_t) { return pick<float>({0, 0.25f, 0.5f, 0.5f, 0.9f, 1, -1, NAN}); };
  finish(
      "nms",
      Nms{count, most_kept, filled<float>(boxes.slices() * count * 4, corner), boxes,
          filled<float>(scores.slices() * count, [&](int64_t) { return number(between(-9, 9)); }),
          scores, integers(classes.slices() * count, 0, below(3)), classes,
          filled<float>(threshold.slices(), limit), threshold,
          static_cast<int32_t*>(result(DType::kFloat32, whole().entries() * most_kept * 4).data)},
      reference::nms, run_nms);
}

}  // namespace jax_cann
