// Bilinear groups whose points stay near one line of the image at any pace, as in a zoom, a mirror
// or the edge of a flow. The boxes of each run of 8 points then lie in a patch of 16 by 3 pixels.
// Its lines are loaded whole, and permutes pick the taps. As with any box, a NaN is made again.
#pragma once

#include "ops/grid_sample/boxes.h"

namespace jax_cann::JAX_CANN_ISA {

// Narrower vectors hold too few pixels, and cannot pick from two lines at once.
template <class S>
constexpr bool kHasPatches = kLanes == 16 && S::kAxes == 2 && S::kWidth == 2;

// A group's two runs. Each has its left taps in the low lanes, and its right taps in the high ones.
struct Patch {
  struct Run {
    Ints picks;  // from two neighbouring lines
    Floats upper_weight;
    Floats lower_weight;
  } runs[2];
  uint32_t starts[2];  // the first pixel of each run's patch
  uint32_t first;      // the group's first point in the tile

  template <class T>
  JAX_CANN_INLINE Floats sample(const T* plane, int64_t line) const {
    Floats sums[2];
    JAX_CANN_UNROLL
    for (int i = 0; i < 2; ++i) {
      const T* const top = plane + starts[i];
      const Floats middle = in_register(load(top + line));
      const Floats upper = pick(load(top), middle, runs[i].picks);
      const Floats lower = pick(middle, load(top + 2 * line), runs[i].picks);
      sums[i] = mul_add(lower, runs[i].lower_weight, upper * runs[i].upper_weight);
    }
    return shuffle<runs_of<0, 2>>(sums[0], sums[1]) + shuffle<runs_of<1, 3>>(sums[0], sums[1]);
  }
};

template <class S>
class Patches : public List<Patch, S::kTileGroups> {
 public:
  // Returns those of `groups` that it took. One channel does not repay the search.
  JAX_CANN_INLINE GroupSet take(const Axes<S>& axes, const TileGrid<S>& grid, GroupSet groups,
                                int64_t channels) {
    const bool has_room = axes[0].size >= kWidth && axes[1].size >= kHeight;
    if (groups.empty() || channels == 1 || !has_room ||
        most(axes[0].size, axes[1].size) > INT16_MAX)
      return {};
    return with_padding(axes[0].padding, [&](auto padding) JAX_CANN_INLINE_LAMBDA {
      return find<decltype(padding)::value>(axes, grid, groups);
    });
  }

 private:
  static constexpr int32_t kWidth = kLanes, kHeight = 3;

  // A column and a line in each lane.
  using Pixels = Vector<int16_t, 2 * kLanes>;
  static JAX_CANN_INLINE Pixels pixels_at(Ints column, Ints line) {
    return bits_as<Pixels>(column | line << 16);
  }

  template <Padding kPadding>
  __attribute__((noinline)) GroupSet find(const Axes<S>& given, const TileGrid<S>& grid,
                                          GroupSet groups) {
    const Axes<S> axes = padded<kPadding>(given);
    const Pixels last_start =
        pixels_at(splat(axes[0].size - kWidth), splat(axes[1].size - kHeight));
    const Pixels last_place = pixels_at(splat(kWidth - 2), splat(kHeight - 2));
    Patch* patch = this->begin();
    int64_t misfits = 0;
    for (const int64_t group : groups) {
      const int64_t first = grid.first_of(group);
      Floats point[2];
      read_group<S>(grid.coordinates() + 2 * first, point);
      const Side x = side_of<2>(axes[0], point[0]), y = side_of<2>(axes[1], point[1]);
      const Pixels corner = pixels_at(x.start, y.start);
      const Pixels start = min(least_in_runs(corner), last_start), place = corner - start;
      const Words room = bits_as<Words>(last_place - place);
      const bool fits =
          sign_bits(bits_as<Ints>(room | room << 16) | ~(x.is_whole & y.is_whole)) == 0;
      // Boxes skip a group that lies outside the image.
      if (__builtin_expect(fits && !all(x.fade * y.fade == 0), true)) {
        keep_run<0>(x, y, place, start, axes[1].stride, *patch);
        keep_run<1>(x, y, place, start, axes[1].stride, *patch);
        patch++->first = static_cast<uint32_t>(first);
        continue;
      }
      groups.remove(group);
      if (++misfits > 1 + 2 * (patch - this->begin())) {
        // The grid does not follow the lines here, so the other groups are not worth trying.
        groups.bits &= GroupSet::first(group + 1).bits;
        break;
      }
    }
    this->end_at(patch);
    return groups;
  }

  template <int kDistance = kRunLanes / 2>
  static JAX_CANN_INLINE Pixels least_in_runs(Pixels a) {
    a = min(a, bits_as<Pixels>(shuffle<partner<kDistance>>(bits_as<Ints>(a), Ints{})));
    if constexpr (kDistance > 1) return least_in_runs<kDistance / 2>(a);
    return a;
  }

  template <int kRun>
  static JAX_CANN_INLINE void keep_run(const Side& x, const Side& y, Pixels place, Pixels start,
                                       int32_t line, Patch& patch) {
    // A pick ignores all but its lowest five bits.
    const Ints picks = bits_as<Ints>(place) | bits_as<Ints>(place) >> 12;
    const Floats fade = x.fade * y.fade, right = fade * x.fraction;
    const Floats columns = shuffle<runs_of<kRun, 2 + kRun>>(fade - right, right);
    const Floats down = shuffle<runs_of<kRun, kRun>>(y.fraction, y.fraction);
    patch.runs[kRun] = {shuffle<runs_of<kRun, kRun>>(picks, picks) + lane_numbers() / kRunLanes,
                        (1 - down) * columns, down * columns};
    const int32_t pixel = bits_as<Ints>(start)[kRun * kRunLanes];
    patch.starts[kRun] = (pixel & 0xffff) + (pixel >> 16) * line;
  }
};

// For the plans that have none.
struct NoPatches {
  template <class... Arguments>
  GroupSet take(const Arguments&...) {
    return {};
  }
};

}  // namespace jax_cann::JAX_CANN_ISA
