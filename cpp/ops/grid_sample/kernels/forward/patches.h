// Groups whose points stay near one line of the image at any pace, as in a zoom, a mirror or the
// edge of a flow. The boxes of each run of 8 points then lie in a patch that is 16 pixels wide, and
// one line higher than a box. Its lines are loaded whole, and permutes pick the taps. As with any
// box, a NaN is made again.
#pragma once

#include "ops/grid_sample/kernels/forward/cubic_patch.h"
#include "ops/grid_sample/kernels/forward/linear_patch.h"

namespace jax_cann::JAX_CANN_ISA::grid_sample {

template <class S>
constexpr bool kHasPatches = kLanes == 16 && S::kAxes == 2 && S::kWidth > 1;

// A group's two runs. `starts` are the first pixels of their patches, and `first` is the group's
// first point in the tile. `keep` gets each box's place in its patch: the column in the low 16
// bits, and the line in the high ones.
template <class S>
using Patch = std::conditional_t<S::kWidth == 2, LinearPatch, CubicPatch>;

template <class S>
class Patches : public List<Patch<S>, S::kTileGroups> {
 public:
  // Returns those of `groups` that it took.
  JAX_CANN_INLINE GroupSet take(const Axes<S>& axes, const TileGrid<S>& grid, GroupSet groups,
                                DType dtype) {
    if (groups.empty()) return {};
    return with_padding(axes[0].padding, [&](auto padding) JAX_CANN_INLINE_LAMBDA {
      return find<decltype(padding)::value>(axes, grid, groups, dtype);
    });
  }

 private:
  static constexpr int32_t kWidth = kLanes, kHeight = S::kWidth + 1;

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
    const Pixels last_place = pixels_at(splat(kWidth - S::kWidth), splat(1));
    Patch<S>* patch = this->begin();
    int64_t misfits = 0;
    for (const int64_t group : groups) {
      const int64_t first = grid.first_of(group);
      Floats point[2];
      read_group<S>(grid.coordinates() + 2 * first, point);
      const typename Patch<S>::Boxes boxes(axes, point);
      const Pixels corner = pixels_at(boxes.start(0), boxes.start(1));
      const Pixels start = min(least_in_runs(corner), last_start), place = corner - start;
      const Words room = bits_as<Words>(last_place - place);
      const bool fits = sign_bits(bits_as<Ints>(room | room << 16)) == 0;
      if (__builtin_expect(fits && boxes.suit_patches(), true)) {
        patch->keep(dtype, bits_as<Ints>(place), boxes);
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

}  // namespace jax_cann::JAX_CANN_ISA::grid_sample
