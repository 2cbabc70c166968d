// Copies between an image of any type and layout, and float32 tiles in a kernel's own layout.
// Integers are only ever written.
#pragma once

#include "base/dtype.h"
#include "base/integers.h"
#include "simd/types.h"

namespace jax_cann::JAX_CANN_ISA {

// The part of an image that a tile holds.
struct Region {
  Range channels;
  Range points;
};

// Channels by points. One of the strides is 1; with one channel, it is `point_stride`.
struct Image {
  Elements data;
  int64_t channel_stride;
  int64_t point_stride;
  bool streams = false;  // writes should bypass the caches

  bool is_planar() const { return point_stride == 1; }
  Elements at(int64_t channel, int64_t point) const {
    return data + (channel * channel_stride + point * point_stride);
  }
  Elements at(const Region& region) const { return at(region.channels.begin, region.points.begin); }
};

// Slice `index` of a dense array of images.
inline Image image_of(Elements array, int64_t index, int64_t channels, int64_t points,
                      bool channel_last, bool streams = false) {
  const Elements data = array + index * channels * points;
  return channel_last ? Image{data, 1, channels, streams} : Image{data, points, 1, streams};
}

// Floats that must be addressable after the end of a tile of rows.
constexpr int64_t kTileSlack = kLanes;

// A tile of rows has one row of channels for each point. `stride` is a multiple of 4, or the
// image's own. Reading leaves anything in a row's padding and in the slack.
void read_rows(const Image& image, const Region& region, float* rows, int64_t stride);
void write_rows(const Image& image, const Region& region, const float* rows, int64_t stride);

// A tile of planes has one plane of points for each channel. `stride` is a multiple of kLanes.
void read_planes(const Image& image, const Region& region, float* planes, int64_t stride);
void write_planes(const Image& image, const Region& region, const float* planes, int64_t stride);

}  // namespace jax_cann::JAX_CANN_ISA
