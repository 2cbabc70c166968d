#include "cases.h"

#include <cmath>
#include <initializer_list>
#include <random>

#include "cuda/kernels.h"
#include "halves.h"
#include "ops/grid_sample/dispatch/run.h"
#include "reference.h"
#include "stream_on_host.h"

namespace jax_cann {
namespace {

using grid_sample::Kernel;

int64_t sums_in(const GridSample& params) {
  return params.x_batch.slices() * params.pixels * params.channels;
}
int64_t sums_in(const StackGroupPoints& params) {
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

  Case build() {
    (this->*pick({&Builder::sampling, &Builder::sampling, &Builder::sampling, &Builder::lattice,
                  &Builder::turned, &Builder::group, &Builder::glimpse, &Builder::dropout,
                  &Builder::ger, &Builder::clouds}))();
    return case_;
  }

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

  // A third of the time, makes a call's x integers, among them the extremes, and mostly its y too.
  void finish_forward(GridSample params) {
    case_.slack = 1e-5f;
    if (below(3) > 0)
      return finish("grid_sample", params, reference::grid_sample_forward, Kernel::kForward,
                    cuda::grid_sample_forward);
    const DType type = pick({DType::kUInt8, DType::kUInt8, DType::kUInt16, DType::kInt16});
    const float reach = type == DType::kUInt8 ? 300 : 70000;
    params.x =
        floats(type, params.x_batch.slices() * params.pixels * params.channels,
               [&](int64_t) { return between(type == DType::kInt16 ? -0.6f : -0.1f, 1) * reach; });
    case_.results.clear();
    params.y = array(true, pick({type, type, DType::kFloat32}),
                     params.y_batch.slices() * params.points * params.channels);
    // A sum that is near a tie may round either way.
    case_.slack = params.interpolation == Interpolation::kNearest ? 0
                  : is_integer(params.y.dtype)                    ? 1
                                                                  : 1e-5f * reach;
    finish("grid_sample of integers", params, reference::grid_sample_forward, Kernel::kForward);
  }

  void sampling() {
    // The commonest call has the most ways to go.
    const bool is_picture = below(4) == 0;
    const int direction = below(3), axes = is_picture ? 2 : 2 + below(2);
    const auto interpolation =
        static_cast<Interpolation>(is_picture       ? direction == 2 || below(4) > 0
                                   : direction == 2 ? 1 + below(2)
                                                    : below(3));
    const bool is_flow = below(3) == 0, has_holes = below(4) == 0;
    const bool is_stack = !is_flow && !is_large_ && below(3) == 0;
    if (is_stack) batch_ = {2 + below(pick({8, 100})), 1};
    const bool is_turned = is_flow && axes == 2 && below(3) == 0;
    const auto side = [&](int64_t large) {
      return static_cast<int32_t>(is_large_  ? size(large)
                                  : is_stack ? 1 + below(9)
                                  : is_turned
                                      ? 30 + below(pick({40, 40, 140}))
                                      : 1 + below(is_flow || is_picture ? least(large, 40) : 20));
    };
    // Round widths and columns have paths of their own.
    const int32_t width = direction == 1 && below(8) == 0 ? 48 : below(12) == 0 ? 1 : side(120);
    const int32_t height = side(axes == 2 ? 160 : 20), depth = axes == 3 ? side(8) : 1;
    const int64_t pixels = width * height * depth;
    const int64_t channels = direction == 2 && below(16) == 0 ? 0
                             : is_picture || is_turned        ? pick({1, 1, 2, 3, 4})
                             : below(8) == 0                  ? pick({32, 64, 76})
                                                              : awkward();
    const int64_t points = direction == 1 && below(16) == 0 ? 0
                           : is_turned                      ? pixels
                           : is_flow ? pixels - below(least(pixels, 3))
                                     : size(8000) * (is_large_ || is_stack ? 1 : pick({1, 1, 9}));
    const auto given = [&] { return is_stack ? whole() : shared(); };
    const BatchMap x_batch = given(), grid_batch = given(),
                   y_batch = direction == 0 ? whole() : given();
    const float reach = pick({0.5f, 1.0f, 1.1f, 4.0f});
    const bool is_raster = below(2), is_wild = below(2), normalized = below(3) > 0;
    const float shift = between(-2, 2), jitter = pick({0.0f, 0.4f, 0.7f});
    const float pace = pick({1.0f, 1.0f, 1.0f, 0.4f, 1.7f, -1.0f});
    const auto coordinate = [&](int64_t i) {
      if (is_wild && below(is_flow ? 128 : 16) == 0)
        return pick<float>({NAN, INFINITY, -INFINITY, 1e30f, -3e38f, 1, -1, 4e7f});
      const int64_t point = i / axes % points, axis = (i + is_turned) % axes;
      const int32_t length = axis == 0 ? width : axis == 1 ? height : depth;
      const int64_t own = point / (axis == 0 ? 1 : axis == 1 ? width : width * height) % length;
      const float along = static_cast<float>(point) / (axis == 0 ? width : points);
      const float value = is_flow
                              ? pace * (2 * (own + shift + between(-jitter, jitter)) / length - 1)
                          : is_raster ? reach * (2 * (along - std::floor(along)) - 1)
                                      : between(-reach, reach);
      return normalized ? value : (value + 1) * length / 2;
    };
    GridSample params = {
        axes,
        {width, height, depth},
        pixels,
        channels,
        points,
        points % width == 0 ? width : pick<int64_t>({1, points}),
        interpolation,
        static_cast<Padding>(below(4)),
        below(2) == 0,
        normalized,
        below(is_turned ? 8 : 2) == 0,
        below(is_turned ? 8 : 2) == 0,
        array(direction == 1, dtype(), x_batch.slices() * pixels * channels, has_holes),
        x_batch,
        floats(dtype(), grid_batch.slices() * points * axes, coordinate),
        grid_batch,
        array(direction == 0, dtype(), y_batch.slices() * points * channels, has_holes),
        y_batch,
        direction == 2 ? array(true, dtype(), whole().entries() * points * axes) : Elements{}};
    case_.cuda_uses_atomics = direction == 1;
    if (direction == 0) return finish_forward(params);
    case_.slack = is_large_ ? 2e-3f : 3e-4f;
    if (direction == 1)
      finish("grid_sample_grad_x", params, reference::grid_sample_grad_x, Kernel::kGradX,
             summing<GridSample, &GridSample::x, cuda::grid_sample_grad_x>);
    if (direction == 2)
      finish("grid_sample_grad_grid", params, reference::grid_sample_grad_grid, Kernel::kGradGrid,
             cuda::grid_sample_grad_grid);
  }

  // Each coordinate follows one axis of the grid, as in a resize or a lookup.
  void lattice() {
    const int32_t width = size(120) + below(20), height = size(160);
    const int64_t columns = size(120), lines = size(160), channels = pick({1, 1, 2, 3});
    const int64_t points = lines * columns, pixels = width * height;
    const BatchMap x_batch = shared(), grid_batch = shared();
    const bool is_down = below(8) == 0, has_strays = below(4) == 0, has_holes = below(4) == 0;
    const float pace = pick({1.0f, 1.0f, 0.3f, 1.1f, 2.5f, -1.0f}), shift = between(-9, 9);
    const float stray = pick<float>({NAN, INFINITY, -1e30f, 3.3f});
    const int64_t stray_step = pick({-1, -1, 0, 5});
    const auto coordinate = [&](int64_t i) {
      const int64_t point = i / 2 % points, slice = i / 2 / points;
      const int64_t step = (i % 2 == 0) == is_down ? point / columns : point % columns;
      if (step == stray_step || (has_strays && below(2 * points) == 0)) return stray;
      return pace * (step + 3 * slice) + shift;
    };
    GridSample params = {2,
                         {width, height, 1},
                         pixels,
                         channels,
                         points,
                         columns,
                         Interpolation::kLinear,
                         static_cast<Padding>(below(4)),
                         below(2) == 0,
                         false,
                         below(8) == 0,
                         below(8) == 0,
                         array(false, dtype(), x_batch.slices() * pixels * channels, has_holes),
                         x_batch,
                         floats(dtype(), grid_batch.slices() * points * 2, coordinate),
                         grid_batch,
                         array(true, dtype(), whole().entries() * points * channels),
                         whole(),
                         Elements{}};
    finish_forward(params);
  }

  // A few float32 planes under straight lines at any angle.
  void turned() {
    const int32_t width = size(120) + below(20), height = size(160) + below(20);
    const int64_t columns = pick<int64_t>({32, 48, 144, 32 + below(140)}), lines = 32 + below(12);
    const int64_t points = lines * columns, pixels = width * height, channels = 1 + below(4);
    const BatchMap x_batch = shared(), grid_batch = shared();
    const bool has_strays = below(4) == 0, has_holes = below(4) == 0;
    const float angle = between(0, 6.3f), pace = pick({0.5f, 1.0f});
    const auto coordinate = [&](int64_t i) {
      if (has_strays && below(points) == 0) return pick<float>({NAN, INFINITY, -1e30f});
      const int64_t point = i / 2 % points;
      const float right = point % columns - columns / 2, down = point / columns - lines / 2;
      const float cosine = pace * std::cos(angle), sine = pace * std::sin(angle);
      return i % 2 == 0 ? right * cosine - down * sine + width / 2
                        : right * sine + down * cosine + height / 2;
    };
    GridSample params = {
        2,
        {width, height, 1},
        pixels,
        channels,
        points,
        columns,
        static_cast<Interpolation>(below(2)),
        static_cast<Padding>(below(4)),
        below(2) == 0,
        false,
        false,
        false,
        array(false, DType::kFloat32, x_batch.slices() * pixels * channels, has_holes),
        x_batch,
        floats(DType::kFloat32, grid_batch.slices() * points * 2, coordinate),
        grid_batch,
        array(true, DType::kFloat32, whole().entries() * points * channels),
        whole(),
        Elements{}};
    finish_forward(params);
  }

  void group() {
    const bool forward = below(2);
    const int64_t points = forward && below(8) == 0 ? 0 : size(2000), channels = awkward(),
                  clouds = below(5);
    const bool has_long_rows = below(8) == 0;
    const int64_t rows = !forward && below(8) == 0 ? 0 : has_long_rows ? 1 + below(3) : size(2000);
    const int64_t samples = has_long_rows ? 1000 + below(1100) : awkward();
    const BatchMap features = shared(), counts = shared(), indices = shared(),
                   y = forward ? whole() : shared();
    const DType type = dtype();
    const StackGroupPoints params = {
        {points, clouds, integers(counts.slices() * clouds, 0, points), counts},
        {rows, clouds, integers(counts.slices() * clouds, 0, rows), counts},
        channels,
        samples,
        array(!forward, type, features.slices() * points * channels),
        features,
        integers(indices.slices() * rows * samples, -1, points / pick({1, 2})),
        indices,
        array(forward, forward ? type : dtype(), y.slices() * rows * channels * samples),
        y};
    if (forward)
      return finish("stack_group_points", params, reference::stack_group_points_forward,
                    run_stack_group_points_forward, cuda::stack_group_points_forward);
    case_.cuda_uses_atomics = true;
    case_.slack = 3e-4f;
    finish("stack_group_points_grad", params, reference::stack_group_points_grad,
           run_stack_group_points_grad,
           summing<StackGroupPoints, &StackGroupPoints::features, cuda::stack_group_points_grad>);
  }

  void clouds() {
    const int64_t points = below(8) == 0 ? 0 : size(3000) * pick({1, 1, 9}), clouds = 1 + below(3);
    const int64_t rows = size(600) * pick({1, 5}), samples = awkward();
    const BatchMap xyz = shared(), counts = shared(), centres = shared();
    const float scale = pick({1.0f, 1.0f, 1e-20f, 1e30f});
    const bool is_wild = below(2);
    const int64_t clusters = pick({1, 1, 2, 12});
    const auto coordinate = [&](int64_t i) {
      if (is_wild && below(32) == 0)
        return pick<float>({NAN, INFINITY, -INFINITY, 3e38f, -3e38f, 0});
      return scale * (between(-1, 1) + 100 * (i / 3 % clusters));
    };
    const auto counts_of = [&](int64_t total) {
      return Counts{total, clouds, integers(counts.slices() * clouds, 0, total), counts};
    };
    const auto indices = [&](int64_t count) {
      return static_cast<int32_t*>(result(DType::kFloat32, whole().entries() * count * 4).data);
    };
    const float* cloud = filled<float>(xyz.slices() * points * 3, coordinate);
    if (below(2)) {
      return finish(
          "furthest_points",
          FurthestPoints{counts_of(points), samples, cloud, xyz, indices(clouds * samples)},
          reference::furthest_points, run_furthest_points, cuda::furthest_points);
    }
    const auto radius = [&](int64_t) {
      return scale * pick<float>({0.1f, 0.3f, 1, 1e-9f, 0, -1, NAN, INFINITY});
    };
    finish("ball_query",
           BallQuery{counts_of(points), counts_of(rows), samples, cloud, xyz,
                     filled<float>(centres.slices() * rows * 3, coordinate), centres,
                     filled<float>(centres.slices(), radius), centres, indices(rows * samples)},
           reference::ball_query, run_ball_query, cuda::ball_query);
  }

  void glimpse() {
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

  void dropout() {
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

  void ger() {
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

  std::mt19937_64 random_;
  bool is_large_;
  bool is_all_float32_;  // as many of the quickest ways need
  Shape batch_;
  Case case_;
};

}  // namespace

Case random_case(uint64_t seed) { return Builder(seed).build(); }

}  // namespace jax_cann
