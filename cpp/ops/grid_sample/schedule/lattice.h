// Covering a call whose grids are lattices, in bands of their lines. Bands start at fixed lines, so
// how the work is split never changes a result.
#pragma once

#include <algorithm>

#include "ops/grid_sample/kernels/forward/lattice.h"
#include "ops/grid_sample/kernels/job.h"

namespace jax_cann::JAX_CANN_ISA::grid_sample {

class LatticeBands {
 public:
  using S = Bilinear;
  // For a band that is no lattice after all, or that gave a NaN.
  using Fallback = void (*)(const Job<S>&, Range);

  static void forward(const GridSample& params, const Workers& workers, Fallback fallback) {
    const int64_t points = lines_per_band(params) * params.line_points;
    const int64_t bands = params.x_batch.entries() * ceil_div(params.points, points);
    workers.for_ranges(
        bands,
        tuning::cycles::kLatticeBand + points * (tuning::cycles::kLatticePoint + params.channels),
        [&](Range range) {
          LatticeBands own(params, fallback);
          for_each_piece(range, own.capacity_, [&](Range numbers) {
            with_type(params.grid, [&](const auto* grid) { own.plan(grid, numbers); });
            with_type(params.x, [&](const auto* x) { own.sample(x, numbers.size()); });
          });
        });
  }

 private:
  struct Band {
    int64_t entry;
    int64_t image;
    Range lines;
    Lattice lattice;
  };

  static int64_t lines_per_band(const GridSample& params) {
    using namespace tuning::lattice;
    return least(round_up(ceil_div(kBandPoints, params.line_points), kBandLines),
                 params.points / params.line_points);
  }

  LatticeBands(const GridSample& params, Fallback fallback)
      : params_(params),
        locator_(params),
        fallback_(fallback),
        lines_(lines_per_band(params)),
        side_(most(lines_, params.line_points)),
        capacity_(std::clamp<int64_t>(tuning::lattice::kMostPlanBytes / Lattice::bytes_for(side_),
                                      1, tuning::lattice::kMostBands)),
        memory_(capacity_ * Lattice::bytes_for(side_) +
                (params.line_points * lines_ + kTileSlack) * sizeof(float)) {
    char* next = memory_.as<char>();
    for (int64_t i = 0; i < capacity_; ++i, next += Lattice::bytes_for(side_))
      bands_[i].lattice.place(next, side_);
    stage_ = reinterpret_cast<float*>(next);
  }

  // Bands are numbered across the batch.
  template <class T>
  __attribute__((noinline)) void plan(const T* grid, Range numbers) {
    const Axes<S> axes = locator_.axes();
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
           (band.lattice.holds() ? band.lattice.origin() : 0);
  }

  template <class T>
  __attribute__((noinline)) void sample(const T* x, int64_t count) const {
    // In a batch of lookups each band meets new pages. Prefetched together, their look-ups overlap.
    for (int64_t i = 0; i < count; ++i) {
      prefetch<Cache::kSecond>(x, origin_of(bands_[i]));
      prefetch<Cache::kSecond>(x, origin_of(bands_[i]) + lines_ * locator_.row_start(1));
    }
    const int64_t lead =
        params_.channels * lines_ * params_.line_points < tuning::lattice::kSmallBandValues ? 2 : 1;
    for (int64_t i = 0; i < count; ++i) {
      const Band& band = bands_[i];
      const Image y = y_of(params_, band.entry, params_.plan.streams);
      const int64_t to_later = origin_of(bands_[least(i + lead, count - 1)]) - origin_of(band);
      if (band.lattice.holds() && sample_band(band, x, to_later, y)) {
        params_.plan.note(Path::kLattice);
        continue;
      }
      const Source source = {
          image_of(params_.x, band.image, params_.channels, params_.pixels, false), 0};
      fallback_({params_, locator_, band.entry, source, y}, points_of(band));
    }
  }

  JAX_CANN_INLINE Range points_of(const Band& band) const {
    return {band.lines.begin * params_.line_points, band.lines.end * params_.line_points};
  }

  // Each plane prefetches the next, and the last a later band's first.
  template <class T>
  JAX_CANN_INLINE bool sample_band(const Band& band, const T* x, int64_t to_later,
                                   const Image& y) const {
    const int64_t width = params_.line_points, channels = params_.channels, pixels = params_.pixels;
    for (int64_t c = 0; c < channels; ++c) {
      const Region part = {{c, c + 1}, points_of(band)};
      const View out = planes_of(y, part, width >= kLanes, stage_, 0);
      const LatticePlane<T> plane = {x + (band.image * channels + c) * pixels,
                                     locator_.row_start(1),
                                     c + 1 < channels ? pixels : to_later - c * pixels};
      if (!sample_lattice(band.lattice, plane, out.data, width)) return false;
      if (out.is_staged) write_planes(y, part, stage_, out.stride);
    }
    return true;
  }

  const GridSample& params_;
  Locator<S> locator_;
  Fallback fallback_;
  int64_t lines_;
  int64_t side_;
  int64_t capacity_;
  Scratch memory_;
  float* stage_;
  Band bands_[tuning::lattice::kMostBands];
};

}  // namespace jax_cann::JAX_CANN_ISA::grid_sample
