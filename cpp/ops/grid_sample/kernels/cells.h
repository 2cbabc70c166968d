// A copy of a small image in which a point's four bilinear taps are neighbours. It has a margin of
// zeros, so padding is no more than a clamp.
#pragma once

#include "base/memory.h"
#include "ops/grid_sample/geometry/locator.h"

namespace jax_cann::JAX_CANN_ISA::grid_sample {

// Each pixel of each plane, followed by the one below it.
class Cells {
 public:
  explicit Cells(const GridSample& params)
      : width_(params.sizes[0]),
        height_(params.sizes[1]),
        channels_(params.channels),
        plane_floats_(cell_floats(params)),
        memory_(channels_ * plane_floats_ * sizeof(float)) {
    clear();
  }

  void clear() { std::memset(memory_.as<float>(), 0, channels_ * plane_floats_ * sizeof(float)); }

  int64_t line_cells() const { return width_ + kCellMargin; }
  int64_t plane_floats() const { return plane_floats_; }
  float* origin() const { return memory_.as<float>() + 2 * kCellMargin * (line_cells() + 1); }

  template <class T>
  __attribute__((noinline)) void fill(const T* planes) {
    const int64_t width = width_, height = height_, line = 2 * line_cells();
    for (int64_t channel = 0; channel < channels_; ++channel) {
      for (int64_t next = 0; next < width; next += kLanes) {
        const int64_t column = least(next, width - kLanes);
        const T* source = planes + channel * width * height + column;
        float* cell = origin() + channel * plane_floats_ + 2 * column - line;
        Floats above = {};
        const auto put = [&](Floats below) JAX_CANN_INLINE_LAMBDA {
          store(cell, shuffle<in_quads<0, 4, 1, 5>>(above, below));
          store(cell + kLanes, shuffle<in_quads<2, 6, 3, 7>>(above, below));
          above = below;
          cell += line;
        };
        JAX_CANN_UNROLL_SOME
        for (int64_t row = 0; row < height; ++row, source += width) {
          const Floats pixels = load(source);
          put(shuffle<halves_side_by_side>(pixels, pixels));
        }
        put(Floats{});
      }
    }
  }

  // The transpose of `fill`, for one channel: each pixel gets the sum of its two places.
  template <class T>
  __attribute__((noinline)) void fold(T* plane) const {
    const int64_t width = width_, height = height_, line = 2 * line_cells();
    for (int64_t next = 0; next < width; next += kLanes) {
      const int64_t column = least(next, width - kLanes);
      T* pixels = plane + column;
      const float* cell = origin() + 2 * column;
      Floats pair[2];
      load_unzipped(cell - line, pair);
      for (int64_t row = 0; row < height; ++row, pixels += width, cell += line) {
        const Floats from_above = pair[1];
        load_unzipped(cell, pair);
        store(pixels, from_above + pair[0]);
      }
    }
  }

 private:
  // Each quad gets two lanes of each half, so that zipping need not cross quads.
  static constexpr int halves_side_by_side(int lane) {
    return lane % 4 / 2 * (kLanes / 2) + lane / 4 * 2 + lane % 2;
  }

  int64_t width_;
  int64_t height_;
  int64_t channels_;
  int64_t plane_floats_;
  Scratch memory_;
};

struct CellGroup {
  Ints cell;
  Floats fraction[2];
};

inline __attribute__((noinline)) void plan_cells(const Axes<Bilinear>& given, const Cells& cells,
                                                 const TileGrid<Bilinear>& grid, CellGroup* group) {
  const Axes<Bilinear> axes = given;
  const bool has_zeros = axes[0].padding == Padding::kZeros;
  const Floats low = splat(has_zeros ? -float{kCellMargin} : 0.0f);
  const Floats high[2] = {splat(axes[0].last + has_zeros), splat(axes[1].last + has_zeros)};
  const Floats line = splat(static_cast<float>(cells.line_cells()));
  grid.for_each(grid.groups(), [&](int64_t, int64_t, auto& point) JAX_CANN_INLINE_LAMBDA {
    Floats whole[2];
    JAX_CANN_UNROLL
    for (int i = 0; i < 2; ++i) {
      const Floats pixel = clamp(to_pixel(axes[i], point[i]), low, high[i]);
      whole[i] = floor(pixel);
      group->fraction[i] = pixel - whole[i];
    }
    group++->cell = to_ints(mul_add(whole[1], line, whole[0]));
  });
}

// The taps of a group in one plane: down its left column, then down its right one.
JAX_CANN_INLINE void gather_cells(const float* origin, const CellGroup& group, Floats (&taps)[4]) {
  const auto* cell = reinterpret_cast<const int32_t*>(&group.cell);
  gather<4>([&](int lane) JAX_CANN_INLINE_LAMBDA { return origin + 2 * int64_t{cell[lane]}; },
            taps);
}

// A tile of points for the two kernels that read x.
struct CellTile {
  const Axes<Bilinear>& axes;
  const Cells& cells;
  int64_t entry;
  Range points;
  const TileGrid<Bilinear>& grid;
  const CellGroup* groups;
};

}  // namespace jax_cann::JAX_CANN_ISA::grid_sample
