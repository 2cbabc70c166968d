// Asking for the next tile of a channels-first dy, a line at a time, while this one is computed on.
// Or memory idles until that tile is transposed, and then holds it up.
#pragma once

#include "simd/tiles.h"
#include "simd/vector.h"

namespace jax_cann::JAX_CANN_ISA {

class NextTile {
 public:
  JAX_CANN_INLINE NextTile(const Image& dy, const Region& tile)
      : first_(static_cast<const char*>(dy.at(tile).data)),
        size_(size_of(dy.data.dtype)),
        plane_bytes_(dy.channel_stride * size_),
        tile_bytes_(tile.points.size() * size_),
        planes_(dy.is_planar() ? tile.channels.size() : 0) {}

  // Both count from the tile's start. Channels past its last are ignored.
  JAX_CANN_INLINE void ask_for(int64_t channel, int64_t point) const {
    if (channel < planes_)
      prefetch<Cache::kSecond>(first_, tile_bytes_ + channel * plane_bytes_ + point * size_);
  }

 private:
  const char* first_;
  int64_t size_;
  int64_t plane_bytes_;
  int64_t tile_bytes_;
  int64_t planes_;
};

}  // namespace jax_cann::JAX_CANN_ISA
