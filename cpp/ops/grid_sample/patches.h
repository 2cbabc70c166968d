// Bilinear groups whose points stay near one line of the image at any pace, as in a zoom, a mirror
// or the edge of a flow. The boxes of each run of 8 points then lie in a patch of 16 by 3 pixels.
// Its lines are loaded whole, and permutes pick the taps. As with any box, a NaN is made again.
#pragma once

#include "ops/grid_sample/boxes.h"

namespace jax_cann::JAX_CANN_ISA {

// Narrower vectors hold too few pixels, and cannot pick from two lines at once.
template <class S>
constexpr bool kHasPatches = kLanes == 16 && S::kAxes == 2 && S::kWidth == 2;

// A group's two runs. How its picks and weights are laid out depends on the type of x.
struct Patch {
  Ints picks[2];  // from two neighbouring lines
  Floats weights[4];
  uint32_t starts[2];  // the first pixel of each run's patch
  uint32_t first;      // the group's first point in the tile

  // `places` has each box's column in its low 16 bits, and its line in the high ones.
  JAX_CANN_INLINE void keep(DType dtype, Ints places, const Side& x, const Side& y) {
    const Floats fade = x.fade * y.fade, right = fade * x.fraction, left = fade - right;
    if (dtype != DType::kBFloat16) {
      keep_run<0>(places, left, right, y.fraction);
      keep_run<1>(places, left, right, y.fraction);
      return;
    }
    picks[0] = (places | places >> 11 | (lane_numbers() & kRunLanes) << 1) << 16;
    picks[1] = picks[0] + (1 << 16);
    const Floats up = 1 - y.fraction;
    weights[0] = left * up;
    weights[1] = right * up;
    weights[2] = left * y.fraction;
    weights[3] = right * y.fraction;
  }

  // A line of one run's patch fills a vector. Its left taps go to the low lanes, and its right taps
  // to the high ones.
  template <class T>
  JAX_CANN_INLINE Floats sample(const T* plane, int64_t line) const {
    Floats sums[2];
    JAX_CANN_UNROLL
    for (int i = 0; i < 2; ++i) {
      const T* const top = plane + starts[i];
      const Floats middle = in_register(load(top + line));
      const Floats upper = pick(load(top), middle, picks[i]);
      const Floats lower = pick(middle, load(top + 2 * line), picks[i]);
      sums[i] = mul_add(lower, weights[2 * i + 1], upper * weights[2 * i]);
    }
    return shuffle<runs_of<0, 2>>(sums[0], sums[1]) + shuffle<runs_of<1, 3>>(sums[0], sums[1]);
  }

  // In bfloat16 a vector holds a line of both runs, and picking a tap also widens it.
  JAX_CANN_INLINE Floats sample(const BFloat16* plane, int64_t line) const {
    Floats lines[3], sum = {};
    JAX_CANN_UNROLL
    for (int i = 0; i < 3; ++i) {
      lines[i] = load_runs([&](int run) JAX_CANN_INLINE_LAMBDA {
        return reinterpret_cast<const float*>(plane + starts[run] + i * line);
      });
    }
    JAX_CANN_UNROLL
    for (int tap = 0; tap < 4; ++tap)
      sum = mul_add(pick_bfloat16(lines[tap / 2], lines[tap / 2 + 1], picks[tap % 2]), weights[tap],
                    sum);
    return sum;
  }

 private:
  template <int kRun>
  JAX_CANN_INLINE void keep_run(Ints places, Floats left, Floats right, Floats fraction) {
    // A pick ignores all but its lowest five bits.
    const Ints lanes = places | places >> 12;
    picks[kRun] = shuffle<runs_of<kRun, kRun>>(lanes, lanes) + lane_numbers() / kRunLanes;
    const Floats columns = shuffle<runs_of<kRun, 2 + kRun>>(left, right);
    const Floats down = shuffle<runs_of<kRun, kRun>>(fraction, fraction);
    weights[2 * kRun] = (1 - down) * columns;
    weights[2 * kRun + 1] = down * columns;
  }
};

template <class S>
class Patches : public List<Patch, S::kTileGroups> {
 public:
  // Patches cost more to find than windows, and of many bfloat16 planes they are cheaper to read.
  static bool replace_windows(const Axes<S>& axes, int64_t channels, DType dtype) {
    return dtype == DType::kBFloat16 && channels >= 8 && suit(axes);
  }

  // Returns those of `groups` that it took. One channel does not repay the search.
  JAX_CANN_INLINE GroupSet take(const Axes<S>& axes, const TileGrid<S>& grid, GroupSet groups,
                                int64_t channels, DType dtype) {
    if (groups.empty() || channels == 1 || !suit(axes)) return {};
    return with_padding(axes[0].padding, [&](auto padding) JAX_CANN_INLINE_LAMBDA {
      return find<decltype(padding)::value>(axes, grid, groups, dtype);
    });
  }

 private:
  static constexpr int32_t kWidth = kLanes, kHeight = 3;

  static bool suit(const Axes<S>& axes) {
    return axes[0].size >= kWidth && axes[1].size >= kHeight &&
           most(axes[0].size, axes[1].size) <= INT16_MAX;
  }

  // A column and a line in each lane.
  using Pixels = Vector<int16_t, 2 * kLanes>;
  static JAX_CANN_INLINE Pixels pixels_at(Ints column, Ints line) {
    return bits_as<Pixels>(column | line << 16);
  }

  template <Padding kPadding>
  __attribute__((noinline)) GroupSet find(const Axes<S>& given, const TileGrid<S>& grid,
                                          GroupSet groups, DType dtype) {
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
        patch->keep(dtype, bits_as<Ints>(place), x, y);
        JAX_CANN_UNROLL
        for (int run = 0; run < 2; ++run) {
          const int32_t pixel = bits_as<Ints>(start)[run * kRunLanes];
          patch->starts[run] = (pixel & 0xffff) + (pixel >> 16) * axes[1].stride;
        }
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
};

// For the plans that have none.
struct NoPatches {
  template <class... Arguments>
  static bool replace_windows(const Arguments&...) {
    return false;
  }
  template <class... Arguments>
  GroupSet take(const Arguments&...) {
    return {};
  }
};

}  // namespace jax_cann::JAX_CANN_ISA
