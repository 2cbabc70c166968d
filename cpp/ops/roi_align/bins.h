// Where a box's bins have their samples, on a CPU and on a GPU. The arithmetic is that of
// jax_cann/_ops/roi_align/bins.py, step for step, since a sample just outside the image counts as
// 0.
#pragma once

#include <cmath>
#include <cstdint>

#if defined(__CUDACC__)
#define JAX_CANN_ANYWHERE __host__ __device__ __forceinline__
#else
#define JAX_CANN_ANYWHERE inline
#endif

namespace jax_cann {

constexpr int64_t kMostSamplingRatio = 1024;
// A float must hold each pixel's position.
constexpr int64_t kLongestBinnedSide = 1 << 24;

// The bins along one side of a box.
struct Side {
  float start;
  float bin;
  float samples;  // in each bin. It may be far more than an integer holds.
  int32_t size;   // of the image
  bool is_adaptive;

  // Calls `body(pixel, weight)` for both taps of each sample that counts.
  template <class Body>
  JAX_CANN_ANYWHERE void for_each_tap(int32_t number, const Body& body) const {
    const float from = start + static_cast<float>(number) * bin, end = static_cast<float>(size);
    float first = 0, count = samples;
    if (is_adaptive && samples > 2) {
      // A huge box has few samples in the image. They are over half a pixel apart.
      const float rate = samples / bin;
      first = fminf(fmaxf(floorf((-1 - from) * rate) - 2, 0), samples);
      count = fminf(fminf(ceilf((end - from) * rate) + 2, samples) - first, 2 * end + 8);
    }
    const int32_t steps = count > 0 ? static_cast<int32_t>(count) : 0;
    for (int32_t step = 0; step < steps; ++step) {
      const float position = from + (first + static_cast<float>(step) + 0.5f) * bin / samples;
      if (!(position >= -1 && position <= end)) continue;
      const float inside = position < 0 ? 0 : position < end - 1 ? position : end - 1;
      const int32_t pixel = static_cast<int32_t>(inside);
      const float past = inside - static_cast<float>(pixel);
      body(pixel, (1 - past) / samples);
      if (pixel + 1 < size) body(pixel + 1, past / samples);
    }
  }
};

struct BinnedBox {
  int64_t image;  // negative for a box that gives zeros
  Side down;
  Side across;
};

struct Binning {
  int64_t images;
  int32_t height, width;
  int32_t lines, columns;  // of bins
  float scale;
  int32_t sampling_ratio;  // or 0
  bool aligned;

  constexpr int64_t pixels() const { return int64_t{height} * width; }
  constexpr int64_t bins() const { return int64_t{lines} * columns; }

  // From (image, x1, y1, x2, y2).
  JAX_CANN_ANYWHERE BinnedBox of(const float* box) const {
    bool is_sound = box[0] >= 0 && box[0] < 0x1p62f && pixels() > 0;
    const Side down = side_of(box[2], box[4], lines, height, is_sound);
    const Side across = side_of(box[1], box[3], columns, width, is_sound);
    const int64_t image = is_sound ? static_cast<int64_t>(box[0]) : -1;
    return {image < images ? image : -1, down, across};
  }

 private:
  JAX_CANN_ANYWHERE Side side_of(float low, float high, int32_t count, int32_t size,
                                 bool& is_sound) const {
    const float shift = aligned ? 0.5f : 0, start = low * scale - shift;
    const float length = (high * scale - shift) - start;
    is_sound &= fabsf(length) < INFINITY;
    const float bin = (aligned || length > 1 ? length : 1) / static_cast<float>(count);
    return {start, bin, sampling_ratio > 0 ? static_cast<float>(sampling_ratio) : ceilf(bin), size,
            sampling_ratio <= 0};
  }
};

}  // namespace jax_cann
