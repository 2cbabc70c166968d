// In a batch of lookups, as in RAFT, an entry has too few points to repay a tile. The grids follow
// each other in memory, so one tile covers a stack of entries. Each point is planned in the first
// of their images, and then moved to its own (geometry/tile_grid.h).
#pragma once

#include "ops/grid_sample/kernels/view.h"

namespace jax_cann::JAX_CANN_ISA::grid_sample {

// A tile needs each channel of y in one piece. Channels-first entries get that in a copy.
class StackedPlanes {
 public:
  StackedPlanes(const GridSample& params, int64_t most_entries)
      : params_(params),
        is_copy_(params.channels > 1 && !params.y_channel_last),
        stride_(round_up(most_entries * params.points, kLanes) + kLanes),
        memory_(is_copy_ ? params.channels * stride_ * sizeof(float) : 0) {}

  Image to_write(Range entries, bool streams) const {
    if (is_copy_) return {{memory_.as<float>(), DType::kFloat32}, stride_, 1};
    return y_of(params_, entries.begin, streams);
  }

  Image read(Range entries) const {
    if (is_transpose()) {
      read_planes(rows_of(entries), all_of(entries), memory_.as<float>(), stride_);
    } else {
      for_each_vector(entries, [](auto* y, float* copy, int64_t room)
                                   JAX_CANN_INLINE_LAMBDA { store(copy, load_first(y, room)); });
    }
    return to_write(entries, false);
  }

  void write(Range entries) const {
    if (is_transpose())
      return write_planes(rows_of(entries), all_of(entries), memory_.as<float>(), stride_);
    for_each_vector(entries, [](auto* y, float* copy, int64_t room)
                                 JAX_CANN_INLINE_LAMBDA { store_first(y, load(copy), room); });
  }

 private:
  // With one point in each entry, a stack's y is a row of channels for each point.
  bool is_transpose() const { return is_copy_ && params_.points == 1; }
  Image rows_of(Range entries) const {
    return image_of(params_.y, entries.begin, params_.channels, 1, true);
  }
  Region all_of(Range entries) const { return {{0, params_.channels}, {0, entries.size()}}; }

  // In y's order, so what a vector spills is overwritten later. `room` is what is left of the
  // stack.
  template <class Move>
  JAX_CANN_INLINE void for_each_vector(Range entries, Move move) const {
    if (!is_copy_) return;
    const int64_t channels = params_.channels, points = params_.points, stride = stride_;
    with_type(y_of(params_, entries.begin).data, [&](auto* y) JAX_CANN_INLINE_LAMBDA {
      const auto* const end = y + entries.size() * channels * points;
      for (float* first = memory_.as<float>(); y != end; first += points) {
        for (int64_t c = 0; c < channels; ++c, y += points) {
          int64_t i = 0;
          do {
            move(y + i, first + c * stride + i, end - y - i);
          } while ((i += kLanes) < points);
        }
      }
    });
  }

  const GridSample& params_;
  bool is_copy_;
  int64_t stride_;
  Scratch memory_;
};

}  // namespace jax_cann::JAX_CANN_ISA::grid_sample
