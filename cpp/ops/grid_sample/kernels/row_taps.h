// Reading boxes from a channels-last image, where each tap is a row of channels.
#pragma once

#include "ops/grid_sample/kernels/fetch.h"
#include "ops/grid_sample/kernels/job.h"

namespace jax_cann::JAX_CANN_ISA::grid_sample {

// From the start of the image to each point's box, in elements.
struct RowOffsets {
  uint32_t of[kLanes];
};

template <class S, class T>
class RowTaps {
 public:
  JAX_CANN_INLINE RowTaps(const Locator<S>& locator, const T* rows, const Source& x)
      : stride_(static_cast<uint32_t>(x.point_stride)), ahead_(locator.ahead() * x.point_stride) {
    // In a narrow image, a box repeats the last column.
    const auto column = [&](int k) { return least(k, locator.axes()[0].size - 1); };
    JAX_CANN_UNROLL
    for (int k = 0; k < S::kWidth; ++k) columns_[k] = column(k) * x.point_stride;
    int64_t pixel = 0;
    JAX_CANN_UNROLL
    for (int tap = 0; tap < S::kTaps; ++tap) {
      pixel = locator.row_start(tap / S::kWidth) + column(tap % S::kWidth);
      // A box that reaches the end of x is never read.
      starts_[tap] = rows + (pixel < x.safe_pixels ? pixel : 0) * x.point_stride;
    }
    limit_ =
        static_cast<int32_t>(most(least(x.safe_pixels, INT32_MAX / x.point_stride) - pixel, 0));
  }

  JAX_CANN_INLINE bool can_read(Ints corner) const { return all(corner < limit_); }

  JAX_CANN_INLINE void find_offsets(Ints corner, RowOffsets& offsets) const {
    write_as(&offsets, bits_as<Words>(corner) * stride_);
  }
  JAX_CANN_INLINE RowOffsets offsets_of(Ints corner) const {
    RowOffsets offsets;
    find_offsets(corner, offsets);
    asm("" : "+m"(offsets));  // Loads are cheaper than moves out of the vector.
    return offsets;
  }

  // A fetcher, as in fetch.h, of one vector of channels of one point.
  template <class Use>
  JAX_CANN_INLINE void operator()(int64_t offset, Use use) const {
    JAX_CANN_UNROLL
    for (int tap = 0; tap < S::kTaps; tap += S::kWidth) {
      const T* const line = line_of(tap, offset);
      JAX_CANN_UNROLL
      for (int k = 0; k < S::kWidth; ++k)
        use(tap + k, load(kIsBicubic ? line + columns_[k] : starts_[tap + k] + offset));
    }
  }

  // The same for narrow rows. Quad q of the values is of point 4 * q + first_point, and lanes past
  // the channels are arbitrary.
  template <class Use>
  JAX_CANN_INLINE void fetch_quads(const RowOffsets& offsets, int first_point, Use use) const {
    JAX_CANN_UNROLL
    for (int tap = 0; tap < S::kTaps; tap += S::kWidth) {
      const T* lines[kLanes / 4];
      JAX_CANN_UNROLL
      for (int q = 0; q < kLanes / 4; ++q) lines[q] = line_of(tap, offsets.of[4 * q + first_point]);
      JAX_CANN_UNROLL
      for (int k = 0; k < S::kWidth; ++k) {
        use(tap + k, load_quads([&](int q) JAX_CANN_INLINE_LAMBDA {
              return kIsBicubic ? lines[q] + columns_[k]
                                : starts_[tap + k] + offsets.of[4 * q + first_point];
            }));
      }
    }
  }

  // Of a bicubic box, the corners are enough: most of its other taps are some neighbour's corners.
  JAX_CANN_INLINE void prefetch_taps(int64_t offset) const {
    JAX_CANN_UNROLL
    for (int tap = 0; tap < S::kTaps; ++tap) {
      if (!kIsBicubic || (S::place(tap, 0) % 3 == 0 && S::place(tap, 1) % 3 == 0))
        prefetch<Cache::kSecond>(starts_[tap], offset);
    }
  }

  // Prefetches both ends of each line of a group's boxes, in narrow rows.
  JAX_CANN_INLINE void prefetch_boxes(const RowOffsets& offsets) const {
    for (const int64_t offset : offsets.of) {
      JAX_CANN_UNROLL
      for (int tap = 0; tap < S::kTaps; tap += S::kWidth) {
        prefetch<Cache::kSecond>(starts_[tap], offset);
        prefetch<Cache::kSecond>(starts_[tap + S::kWidth - 1], offset + 3);
      }
    }
  }

  // Prefetches the narrow rows that later tiles will read.
  JAX_CANN_INLINE void prefetch_ahead(const RowOffsets& offsets) const {
    JAX_CANN_UNROLL
    for (int lane = 0; lane < kLanes; lane += 2) {
      prefetch(starts_[lane % 4 == 0 ? S::kTaps - 1 : 0], offsets.of[lane] + ahead_);
    }
  }

  const T* start(int tap) const { return starts_[tap]; }

 private:
  // A pointer for each of so many taps would not fit the registers, so they share one for each
  // line.
  static constexpr bool kIsBicubic = S::kWidth == 4;

  JAX_CANN_INLINE const T* line_of(int first_tap, int64_t offset) const {
    const T* line = starts_[first_tap] + offset;
    if constexpr (kIsBicubic) asm("" : "+r"(line));
    return line;
  }

  const T* starts_[S::kTaps];
  uint32_t stride_;
  int64_t ahead_;
  int64_t columns_[S::kWidth];
  // Below this corner, a vector at a box's last tap is inside the array, at a 32-bit offset.
  int32_t limit_;
};

}  // namespace jax_cann::JAX_CANN_ISA::grid_sample
