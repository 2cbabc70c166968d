// Covering a call whose grids are lattices, in bands of their lines. Bands start at fixed lines, so
// how the work is split never changes a result.
#pragma once

#include <algorithm>

#include "ops/grid_sample/sample_lattice.h"
#include "ops/grid_sample/walk.h"

namespace jax_cann::JAX_CANN_ISA {

class LatticeBands {
 public:
  using S = Bilinear;
  // For a band that is no lattice after all, or that gave a NaN.
  using Fallback = void (*)(const Job<S>&, Range);

  // Judges by three pairs of lines.
  static bool suit(const GridSample& params) {
    if (!has_suitable_shapes(params)) return false;
    const int64_t width = params.line_points, last_pair = params.points / width - 2;
    bool suits = true;
    for (int64_t i = 0; i < 3 && suits; ++i) {
      const int64_t entry = (params.x_batch.entries() - 1) * i / 2;
      with_type(grid_from<S>(params, entry, last_pair * (i + 1) / 4 * width),
                [&](const auto* grid) {
                  const Bearing bearing = bearing_of(grid, 2, width);
                  // Long lines down an image go as fast by blocks.h.
                  suits = bearing == Bearing::kAcross || (bearing == Bearing::kDown && width <= 32);
                });
    }
    return suits && !has_short_gathers(params);
  }

  static void forward(const GridSample& params, bool streams, const Workers& workers,
                      Fallback fallback) {
    const int64_t points = lines_per_band(params) * params.line_points;
    const int64_t bands = params.x_batch.entries() * ceil_div(params.points, points);
    workers.for_ranges(bands, 200 + points * (0.5 + params.channels), [&](Range range) {
      LatticeBands own(params, streams, fallback);
      for_each_piece(range, own.capacity_, [&](Range numbers) {
        with_type(params.grid, [&](const auto* grid) { own.plan(grid, numbers); });
        with_type(params.x, [&](const auto* x) { own.sample(x, numbers.size()); });
      });
    });
  }

 private:
  // So many are planned before the first is sampled.
  static constexpr int64_t kMostBands = 16, kMostPlanBytes = 64 << 10;

  struct Band {
    int64_t entry;
    int64_t image;
    Range lines;
    Lattice lattice;
  };

  static bool has_suitable_shapes(const GridSample& params) {
    const int64_t width = params.line_points;
    // Lines that fill no vector pass through a copy of y, which only one channel repays.
    const bool has_planes =
        params.channels == 1 ? 2 * width >= kLanes
                             : width >= kLanes && !params.x_channel_last && !params.y_channel_last;
    const bool repays_plan = params.points >= most(4 * width, 48) && params.x_batch.entries() > 0;
    const bool fits = width <= 16384 && most(params.sizes[0], params.sizes[1]) <= kLargestBoxedSize;
    return has_planes && repays_plan && fits && params.sizes[0] > kLanes && !params.swaps_axes;
  }

  // Shrunken rows are gathered, and boxes share more of that work between the planes.
  static bool has_short_gathers(const GridSample& params) {
    const auto shrinks = [](int axis, float pixels) {
      return axis > 0 || std::abs(pixels) > 1.15f;
    };
    return params.channels >= 4 && params.line_points < 64 && mostly_moves<S>(params, 1, shrinks);
  }

  static int64_t lines_per_band(const GridSample& params) {
    constexpr int64_t kFewestPoints = 2048, kFewestLines = 16;
    return least(round_up(ceil_div(kFewestPoints, params.line_points), kFewestLines),
                 params.points / params.line_points);
  }

  LatticeBands(const GridSample& params, bool streams, Fallback fallback)
      : params_(params),
        planner_(params),
        streams_(streams),
        is_cold_(reads_from_memory<S>(params)),
        fallback_(fallback),
        lines_(lines_per_band(params)),
        side_(most(lines_, params.line_points)),
        capacity_(std::clamp<int64_t>(kMostPlanBytes / Lattice::bytes_for(side_), 1, kMostBands)),
        memory_(capacity_ * Lattice::bytes_for(side_) +
                (params.line_points * round_up(lines_, 4) + kTileSlack) * sizeof(float)) {
    char* next = memory_.as<char>();
    for (int64_t i = 0; i < capacity_; ++i, next += Lattice::bytes_for(side_))
      bands_[i].lattice.place(next, side_);
    stage_ = reinterpret_cast<float*>(next);
  }

  // Bands are numbered across the batch.
  template <class T>
  __attribute__((noinline)) void plan(const T* grid, Range numbers) {
    const Axes<S> axes = planner_.axes();
    const int64_t width = params_.line_points, height = params_.points / width;
    const int64_t bands_each = ceil_div(height, lines_);
    int64_t entry = numbers.begin / bands_each, top = numbers.begin % bands_each * lines_;
    for (Band* band = bands_; band != bands_ + numbers.size(); ++band) {
      band->entry = entry;
      band->image = params_.x_batch.slice_of(entry);
      band->lines = Range{0, height}.from(top, lines_);
      const int64_t line = params_.grid_batch.slice_of(entry) * height + top;
      band->lattice.plan(axes, grid + 2 * width * line, band->lines.size(), width);
      top += lines_;
      if (top >= height) {
        top = 0;
        ++entry;
      }
    }
  }

  // An element of x near the band's first taps.
  JAX_CANN_INLINE int64_t origin_of(const Band& band) const {
    return band.image * params_.channels * params_.pixels +
           (band.lattice.bearing() == Bearing::kNone ? 0 : band.lattice.origin());
  }

  template <class T>
  __attribute__((noinline)) void sample(const T* x, int64_t count) const {
    // In a batch of lookups each band meets new pages. Asked for together, their look-ups overlap.
    for (int64_t i = 0; i < count; ++i) {
      prefetch<Cache::kSecond>(x, origin_of(bands_[i]));
      prefetch<Cache::kSecond>(x, origin_of(bands_[i]) + lines_ * planner_.row_start(1));
    }
    const int64_t lead = params_.channels * lines_ * params_.line_points < 256 ? 2 : 1;
    for (int64_t i = 0; i < count; ++i) {
      const Band& band = bands_[i];
      const Image y = y_of(params_, band.entry, streams_);
      const int64_t to_later = origin_of(bands_[least(i + lead, count - 1)]) - origin_of(band);
      if (band.lattice.bearing() != Bearing::kNone && sample_band(band, x, to_later, y)) continue;
      const Source source = {
          image_of(params_.x, band.image, params_.channels, params_.pixels, false), 0};
      fallback_({params_, planner_, band.entry, source, y}, points_of(band));
    }
  }

  JAX_CANN_INLINE Range points_of(const Band& band) const {
    return {band.lines.begin * params_.line_points, band.lines.end * params_.line_points};
  }

  // Each plane asks for the next, and the last for a later band's first.
  template <class T>
  JAX_CANN_INLINE bool sample_band(const Band& band, const T* x, int64_t to_later,
                                   const Image& y) const {
    const int64_t width = params_.line_points, channels = params_.channels, pixels = params_.pixels;
    const bool is_down = band.lattice.bearing() == Bearing::kDown;
    const int64_t stride = is_down ? round_up(band.lines.size(), 4) : width;
    for (int64_t c = 0; c < channels; ++c) {
      const Region part = {{c, c + 1}, points_of(band)};
      const View out = planes_of(y, part, !is_down && width >= kLanes, stage_, 0);
      const LatticePlane<T> plane = {x + (band.image * channels + c) * pixels,
                                     planner_.row_start(1),
                                     c + 1 < channels ? pixels : to_later - c * pixels};
      if (!sample_lattice(band.lattice, plane, is_cold_, out.data, stride)) return false;
      if (is_down) {
        write_rows({y.at(part), width, 1}, {{0, band.lines.size()}, {0, width}}, stage_, stride);
      } else if (out.is_staged) {
        write_planes(y, part, stage_, out.stride);
      }
    }
    return true;
  }

  const GridSample& params_;
  Planner<S> planner_;
  bool streams_;
  bool is_cold_;
  Fallback fallback_;
  int64_t lines_;
  int64_t side_;
  int64_t capacity_;
  Scratch memory_;
  float* stage_;
  Band bands_[kMostBands];
};

}  // namespace jax_cann::JAX_CANN_ISA
