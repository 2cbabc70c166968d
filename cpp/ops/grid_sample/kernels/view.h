// Where a kernel finds a part of y as float32 lines: in y itself, or in a stage to be copied.
#pragma once

#include "base/memory.h"
#include "ops/grid_sample/params.h"
#include "simd/tiles.h"
#include "simd/vector.h"

namespace jax_cann::JAX_CANN_ISA::grid_sample {

inline Image y_of(const GridSample& params, int64_t entry, bool streams = false) {
  return image_of(params.y, params.y_batch.slice_of(entry), params.channels, params.points,
                  params.y_channel_last, streams);
}

using tuning::kChannelsPerStage;

// Whole rows are longer runs of memory, so only those that may need a stage are cut up.
inline int64_t channels_per_piece(const Image& y) {
  const bool is_direct = y.data.dtype == DType::kFloat32 && y.point_stride % kLanes == 0;
  return is_direct ? y.point_stride : kChannelsPerStage;
}

struct View {
  float* data;
  int64_t stride;
  bool is_staged;
  bool streams = false;  // its lines are whole cache lines, and should bypass the caches

  View at(int64_t offset) const { return {data + offset, stride, is_staged, streams}; }
  JAX_CANN_INLINE void put(float* place, Floats values) const {
    streams ? stream(place, values) : store(place, values);
  }
};

// One line for each channel. `is_whole_vectors` says that no group reaches past the tile.
inline View planes_of(const Image& y, const Region& part, bool is_whole_vectors, float* stage,
                      int64_t stage_stride) {
  if (y.data.dtype != DType::kFloat32 || !y.is_planar() || !is_whole_vectors || y.streams)
    return {stage, stage_stride, true};
  return {static_cast<float*>(y.at(part).data), y.channel_stride, false};
}

// Whether the planes of y bypass the caches, and these points are whole cache lines of each.
inline bool streams_whole_lines(const Image& y, Range points) {
  if (!y.streams || y.data.dtype != DType::kFloat32 || !y.is_planar()) return false;
  const uintptr_t offsets = reinterpret_cast<uintptr_t>(y.at(0, points.begin).data) |
                            (y.channel_stride | points.size()) * sizeof(float);
  return offsets % kCacheLine == 0;
}

// As `planes_of`, for a loop that uses `put`. Its stores then overlap the sampling.
inline View planes_to_put(const Image& y, const Region& part, bool is_whole_vectors, float* stage,
                          int64_t stage_stride) {
  if (streams_whole_lines(y, part.points))
    return {static_cast<float*>(y.at(part).data), y.channel_stride, false, true};
  return planes_of(y, part, is_whole_vectors, stage, stage_stride);
}

// As `planes_of`, for reading. Spare lanes of the last group are 0.
JAX_CANN_INLINE View read_tile(const Image& y, const Region& part, bool is_whole_vectors,
                               float* stage, int64_t stage_stride) {
  const View planes = planes_of(y, part, is_whole_vectors, stage, stage_stride);
  if (!is_whole_vectors) {
    const int64_t last_group = part.points.size() / kLanes * kLanes;
    for (int64_t c = 0; c < part.channels.size(); ++c)
      store(stage + c * stage_stride + last_group, Floats{});
  }
  if (planes.is_staged) read_planes(y, part, stage, stage_stride);
  return planes;
}

// One line for each point. Whole rows are packed as in y, and so copy as one run.
inline View staged_rows(const Image& y, const Region& part, float* stage) {
  const int64_t channels = part.channels.size();
  return {stage, channels == y.point_stride ? channels : round_up(channels, 4), true};
}

// `may_spill` allows a vector to reach into the points after the part.
inline View rows_of(const Image& y, const Region& part, float* stage, bool may_spill = false) {
  const int64_t channels = part.channels.size();
  const bool fits =
      channels % kLanes == 0 || (may_spill && channels == y.point_stride && !y.streams);
  if (y.data.dtype != DType::kFloat32 || y.is_planar() || !fits) return staged_rows(y, part, stage);
  float* const data = static_cast<float*>(y.at(part).data);
  const uintptr_t offsets = reinterpret_cast<uintptr_t>(data) | y.point_stride * sizeof(float);
  return {data, y.point_stride, false, y.streams && offsets % kCacheLine == 0};
}

// The same for reading `width` floats of each row, of which those past its channels are arbitrary.
// y has `points` rows, or as a stack ends with the part.
inline View rows_to_read(const Image& y, int64_t points, const Region& part, int64_t width,
                         float* stage, int64_t stage_stride) {
  const int64_t room =
      (most(points - part.points.end, 0) + 1) * y.point_stride - part.channels.begin;
  if (y.data.dtype == DType::kFloat32 && !y.is_planar() && room >= width)
    return {static_cast<float*>(y.at(part).data), y.point_stride, false};
  read_rows(y, part, stage, stage_stride);
  return {stage, stage_stride, true};
}

}  // namespace jax_cann::JAX_CANN_ISA::grid_sample
