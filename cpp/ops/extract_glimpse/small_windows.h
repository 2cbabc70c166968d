// Copying small windows out of images that they fit in. Each is a few moves, so all that they have
// in common is settled outside the loop, and it calls nothing.
#pragma once

#include "ops/extract_glimpse/params.h"
#include "simd/vector.h"

namespace jax_cann::JAX_CANN_ISA::extract_glimpse {

class SmallWindows {
 public:
  static bool suit(const Glimpse& params) {
    const Glimpse::Side &from = params.from, &to = params.to;
    return params.sign > 0 && to.height <= from.height && to.width <= from.width &&
           to.height * to.width * params.channels <= 1024;
  }

  explicit SmallWindows(const Glimpse& params)
      : params_(params),
        pixel_(params.channels * size_of(params.to.data.dtype)),
        line_(params.to.width * pixel_),
        image_line_(params.from.width * pixel_),
        image_(params.from.height * image_line_) {}

  // Leaves each window that crosses an edge to `copy_crossing(slice)`.
  template <class CopyCrossing>
  void copy(Range slices, CopyCrossing copy_crossing) const {
    const bool is_cold = overflows_caches(params_.from.batch.slices() * image_);
    while (slices.size() > 0) {
      const Series series = series_at(slices);
      const int64_t left = is_cold ? copy_series<true>(series) : copy_series<false>(series);
      slices.begin += series.count - left;
      if (left > 0) copy_crossing(slices.begin++);
    }
  }

 private:
  // Windows whose images, and whose corners, lie evenly apart.
  struct Series {
    const char* image;
    int64_t image_step;
    const int32_t* corner;
    int64_t corner_step;
    char* to;
    int64_t count;
  };

  Series series_at(Range slices) const {
    const BatchMap::Stretch images = params_.from.batch.stretch_from(slices.begin);
    const BatchMap::Stretch corners = params_.corners_batch.stretch_from(slices.begin);
    return {static_cast<char*>(params_.from.data.data) + images.slice * image_,
            images.step * image_,
            params_.corners + 2 * corners.slice,
            2 * corners.step,
            static_cast<char*>(params_.to.data.data) + slices.begin * params_.to.height * line_,
            least(slices.size(), least(images.entries, corners.entries))};
  }

  // Stops at a window that crosses an edge, and returns how many are left.
  template <bool kIsCold, int kPiece = sizeof(Words)>
  __attribute__((noinline)) int64_t copy_series(Series at) const {
    if constexpr (kPiece > 2) {
      if (line_ < kPiece) return copy_series<kIsCold, kPiece / 2>(at);
    }
    const int64_t height = params_.to.height, pixel = pixel_, line = line_,
                  image_line = image_line_;
    const uint64_t lowest = params_.from.height - height;
    const uint64_t rightmost = params_.from.width - params_.to.width;
    constexpr int64_t kCacheLinesAhead = 200;
    const int64_t ahead = ceil_div(kCacheLinesAhead, height * (line / kCacheLine + 1));
    for (; at.count > 0; --at.count) {
      const uint64_t down = at.corner[0], right = at.corner[1];
      if (__builtin_expect(down > lowest || right > rightmost, false)) break;
      if (kIsCold && at.count > ahead)
        ask_for(at.image + ahead * at.image_step, at.corner + ahead * at.corner_step);
      const char* const from = at.image + down * image_line + right * pixel;
      char* const next = copy_strip<kPiece>(at.to, line, from, image_line, height);
      for (int64_t done = kPiece; __builtin_expect(done < line, false); done += kPiece) {
        const int64_t i = least(done, line - kPiece);
        copy_strip<kPiece>(at.to + i, line, from + i, image_line, height);
      }
      at.image += at.image_step;
      at.corner += at.corner_step;
      at.to = next;
    }
    return at.count;
  }

  JAX_CANN_INLINE void ask_for(const char* image, const int32_t* corner) const {
    // Any corner may be given, and its product with a long line could overflow.
    int64_t start =
        least(most(corner[0], 0), params_.from.height) * image_line_ + corner[1] * pixel_;
    for (int64_t row = 0; row < params_.to.height; ++row, start += image_line_) {
      for (int64_t i = 0; i < line_ - 1; i += kCacheLine)
        prefetch<Cache::kSecond>(image, start + i);
      prefetch<Cache::kSecond>(image, start + line_ - 1);
    }
  }

  // Copies kPiece bytes of each line, and returns the place below the last.
  template <int kPiece>
  static JAX_CANN_INLINE char* copy_strip(char* to, int64_t to_line, const char* from,
                                          int64_t from_line, int64_t height) {
    for (; height >= 4; height -= 4, to += 4 * to_line, from += 4 * from_line) {
      JAX_CANN_UNROLL
      for (int i = 0; i < 4; ++i) copy_piece<kPiece>(to + i * to_line, from + i * from_line);
      // Or the compiler keeps the final value of each, and spills others.
      asm("" : "+r"(to), "+r"(from), "+r"(height));
    }
    for (; height > 0; --height, to += to_line, from += from_line) copy_piece<kPiece>(to, from);
    return to;
  }

  const Glimpse& params_;
  // In bytes.
  int64_t pixel_;
  int64_t line_;
  int64_t image_line_;
  int64_t image_;
};

}  // namespace jax_cann::JAX_CANN_ISA::extract_glimpse
