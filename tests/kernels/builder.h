// Draws one random call.
#pragma once

#include <cmath>
#include <initializer_list>
#include <random>

#include "cases.h"
#include "cuda/kernels.h"
#include "halves.h"
#include "ops/grid_sample/dispatch/run.h"
#include "reference.h"
#include "stream_on_host.h"

namespace jax_cann {

inline int64_t sums_in(const GridSample& params) {
  return params.x_batch.slices() * params.pixels * params.channels;
}
inline int64_t sums_in(const StackGroupPoints& params) {
  return params.features_batch.slices() * params.points.total * params.channels;
}

// As the lowering does, has a gradient summed in float32, and then rounds it.
template <class Params, Elements Params::* kResult,
          void (*kKernel)(const Params&, const cuda::Stream&)>
void summing(const Params& params, const cuda::Stream& stream) {
  std::vector<float> sums(sums_in(params), NAN);
  Params wide = params;
  wide.*kResult = {sums.data(), DType::kFloat32};
  kKernel(wide, stream);
  for (size_t i = 0; i < sums.size(); ++i) halves::set_value(params.*kResult, i, sums[i]);
}

class Builder {
 public:
  explicit Builder(uint64_t seed)
      : random_(seed),
        is_large_(below(8) == 0),
        is_all_float32_(below(3) == 0),
        batch_{1 + below(4), 1 + below(2)} {
    if (is_large_) batch_ = {1 + below(2), 1};
  }

  Case build();

 private:
  int64_t below(int64_t limit) { return static_cast<int64_t>(random_() % limit); }
  template <class T>
  T pick(std::initializer_list<T> options) {
    return options.begin()[below(options.size())];
  }
  float between(float low, float high) { return low + (high - low) * below(1 << 20) / (1 << 20); }
  DType dtype() { return is_all_float32_ ? DType::kFloat32 : static_cast<DType>(below(3)); }
  // Around each vector width.
  int64_t awkward() { return pick({1, 1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 67}); }
  // Large cases are those that wake threads.
  int64_t size(int64_t large) { return is_large_ ? 1 + large / 2 + below(large / 2) : awkward(); }

  BatchMap whole() const { return BatchMap(batch_, batch_); }
  BatchMap shared() {
    Shape own = batch_;
    for (int64_t& size : own) size = pick<int64_t>({size, size, 1, size == 4 ? 2 : size});
    return BatchMap(batch_, own);
  }

  std::shared_ptr<Array> allocate(DType type, int64_t bytes) {
    case_.inputs.push_back(std::make_shared<Array>(Array{type, std::vector<uint8_t>(bytes)}));
    return case_.inputs.back();
  }
  Elements result(DType type, int64_t bytes) {
    case_.results.push_back(allocate(type, bytes));
    return case_.results.back()->elements();
  }

  template <class T, class Value>
  T* filled(int64_t count, Value value) {
    T* data = reinterpret_cast<T*>(allocate(DType::kFloat32, count * sizeof(T))->bytes.data());
    for (int64_t i = 0; i < count; ++i) data[i] = value(i);
    return data;
  }

  template <class Value>
  Elements floats(DType type, int64_t count, Value value) {
    const Elements array = allocate(type, count * size_of(type))->elements();
    for (int64_t i = 0; i < count; ++i) halves::set_value(array, i, value(i));
    return array;
  }

  Elements array(bool is_result, DType type, int64_t count, bool has_holes = false) {
    if (is_result) return result(type, count * size_of(type));
    return floats(type, count,
                  [&](int64_t) { return has_holes && below(256) == 0 ? NAN : between(-1, 1); });
  }

  int32_t* integers(int64_t count, int64_t low, int64_t high) {
    return filled<int32_t>(count, [&](int64_t) {
      return static_cast<int32_t>(below(16) ? low + below(high - low + 1)
                                            : pick({-1, INT32_MIN, INT32_MAX, 1 << 30}));
    });
  }

  template <class Params, class Kernel>
  void finish(const char* name, const Params& params, void (*plain)(const Params&), Kernel kernel,
              void (*on_cuda)(const Params&, const cuda::Stream&) = nullptr) {
    case_.name = name;
    case_.run_reference = [=] { plain(params); };
    case_.run = [=](const Workers& workers, Trace& trace) {
      Params own = params;
      if constexpr (std::is_same_v<Params, GridSample>) {
        grid_sample::run(kernel, own, workers, &trace);
      } else {
        if constexpr (std::is_same_v<Params, Ger> || std::is_same_v<Params, GerGrad>)
          own.lay_flat();
        kernel(own, workers, trace.lanes);
      }
    };
    if (!on_cuda) return;
    case_.run_cuda = [=](const Workers& workers) {
      cuda::with_host_stream(&workers,
                             [&](const cuda::Stream& stream) { on_cuda(params, stream); });
    };
  }

  void finish_forward(GridSample params);
  void sampling();
  void lattice();
  void turned();
  void group();
  void clouds();
  void interpolation();
  void attention();
  void roi_align();
  void nms();
  void glimpse();
  void dropout();
  void ger();

  std::mt19937_64 random_;
  bool is_large_;
  bool is_all_float32_;  // as many of the quickest ways need
  Shape batch_;
  Case case_;
};

}  // namespace jax_cann
