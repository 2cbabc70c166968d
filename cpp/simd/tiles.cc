#include "simd/tiles.h"

#include "simd/shuffle.h"

namespace jax_cann::JAX_CANN_ISA {
namespace {

// A matrix whose lines are contiguous.
template <class T>
struct Lines {
  T* data;
  int64_t stride;

  T* operator[](int64_t line) const { return data + line * stride; }
  Lines from(int64_t line, int64_t position) const { return {(*this)[line] + position, stride}; }
};
template <class T>
Lines(T*, int64_t) -> Lines<T>;

template <class From, class To>
JAX_CANN_INLINE void convert(const From* from, To* to, int64_t count) {
  if (count < kLanes) return store_first(to, load_first(from, count), count);
  for (int64_t i = 0; i < count - kLanes; i += kLanes) {
    prefetch(from, i + kStreamAhead);
    prefetch(to, i + kStreamAhead);
    store(to + i, load(from + i));
  }
  store(to + count - kLanes, load(from + count - kLanes));
}

// Closes the gaps between rows of 2 or 3 elements that are padded to quads. Returns how many rows
// it wrote, and may spill into the next ones.
template <class From, class To>
JAX_CANN_INLINE int64_t pack_quads(const From* from, To* to, int64_t rows, int64_t length) {
  constexpr int64_t kRows = kLanes / 4;
  const Ints lanes = lane_numbers();
  const Ints packed = (length == 2 ? lanes + lanes / 2 * 2 : lanes + lanes / 3) % kLanes;
  int64_t row = 0;
  for (; (rows - row) * length >= kLanes; row += kRows) {
    prefetch(to, row * length + kStreamAhead);
    store(to + row * length, permute(load(from + 4 * row), packed));
  }
  return row;
}

template <class From, class To>
void copy_lines(Lines<From> from, Lines<To> to, int64_t lines, int64_t length,
                bool may_overwrite_gaps) {
  if (from.stride == length && to.stride == length) {
    return convert(from.data, to.data, lines * length);
  }
  int64_t line = 0;
  if (from.stride == 4 && to.stride == length && (length == 2 || length == 3)) {
    line = pack_quads(from.data, to.data, lines, length);
  } else if (length < kLanes && may_overwrite_gaps) {
    // A whole vector spills into later lines, which are written afterwards.
    const int64_t whole = lines - ceil_div(kLanes, least(from.stride, to.stride));
    for (; line < whole; ++line) store(to[line], load(from[line]));
  }
  for (; line < lines; ++line) convert(from[line], to[line], length);
}

// Shorter lines hold few whole cache lines, and never stream.
constexpr int64_t kShortestStream = 64;

template <class To>
void write_lines(Lines<const float> from, Lines<To> to, int64_t lines, int64_t length,
                 bool may_overwrite_gaps, bool streams) {
  if (from.stride == length && to.stride == length) {
    length *= lines;
    lines = 1;
  }
  if (!streams || length < kShortestStream) {
    return copy_lines(from, to, lines, length, may_overwrite_gaps);
  }
  for (int64_t line = 0; line < lines; ++line)
    stream_changed(to[line], from[line], length, [](Floats same) { return same; });
}

// Transposes have too many lines in flight for the hardware to prefetch them, so each piece asks
// for a later one, which may belong to the next tile.
constexpr int64_t kSquareAhead = 32;

// to[j][i] = from[i][j], below kLanes. Asks for the elements that lie so far ahead, unless 0.
template <class From, class To>
JAX_CANN_INLINE void transpose_square(Lines<From> from, int64_t from_ahead, Lines<To> to,
                                      int64_t to_ahead) {
  Floats values[kLanes];
  JAX_CANN_UNROLL
  for (int k = 0; k < kLanes; ++k, from.data += from.stride) {
    // Or the compiler keeps a pointer for each line, and spills them.
    asm("" : "+r"(from.data));
    if (from_ahead != 0) prefetch(from.data, from_ahead);
    values[k] = load(from.data);
  }
  transpose(values);
  JAX_CANN_UNROLL
  for (int k = 0; k < kLanes; ++k, to.data += to.stride) {
    asm("" : "+r"(to.data));
    prefetch(to.data, to_ahead);
    store(to.data, values[k]);
  }
}

// Calls `body(first_line, position)` for squares that cover as many lines as they can, and returns
// how many that is.
template <class Body>
JAX_CANN_INLINE int64_t for_each_square(int64_t line_count, int64_t length, Body body) {
  const int64_t covered = length < kLanes ? 0 : line_count / kLanes * kLanes;
  for (int64_t i = 0; i < covered; i += kLanes) {
    for (int64_t j = 0; j < length; j += kLanes) body(i, least(j, length - kLanes));
  }
  return covered;
}

// The other lines go four at a time, in runs short enough for their rows to stay in the first-level
// cache.
constexpr int64_t kRun = 64;

// Calls `body(four_lines, first_line, position, count)` for each piece of `count` elements. The
// last line repeats to make up a quad.
template <class T, class Body>
JAX_CANN_INLINE void for_each_quad_of(Lines<T> lines, Range chosen, int64_t length, Body body) {
  const int64_t ahead = chosen.size() > 8 ? kRun : 4 * kRun;
  for (int64_t first = 0; first < length; first += kRun) {
    for (int64_t i = chosen.begin; i < chosen.end; i += 4) {
      T* quad[4];
      JAX_CANN_UNROLL
      for (int k = 0; k < 4; ++k) {
        quad[k] = lines[least(i + k, chosen.end - 1)];
        prefetch_run(quad[k], first + ahead, kRun);
      }
      const int64_t end = least(first + kRun, length);
      int64_t j = first;
      for (; j + kLanes <= end; j += kLanes) body(quad, i, j, kLanes);
      if (j < end) body(quad, i, j, end - j);
    }
  }
}

// Rows of one quad follow each other with no gaps, and so move as whole vectors. This calls
// `body(four_lines, position)`. The last line repeats, and the last piece overlaps the one before.
template <class T, class Body>
JAX_CANN_INLINE void for_each_vector_of(Lines<T> lines, int64_t line_count, int64_t length,
                                        Body body) {
  T* quad[4];
  JAX_CANN_UNROLL
  for (int k = 0; k < 4; ++k) quad[k] = lines[least(k, line_count - 1)];
  for (int64_t j = 0; j < length; j += kLanes) {
    JAX_CANN_UNROLL
    for (T* line : quad) prefetch(line, j + kStreamAhead);
    body(quad, least(j, length - kLanes));
  }
}

// rows[j][i] = lines[i][j]. Rows are padded to a multiple of 4.
template <class T>
void transpose_into_rows(Lines<T> lines, Lines<float> rows, int64_t line_count, int64_t length) {
  if (rows.stride == 4 && length >= kLanes) {
    return for_each_vector_of(lines, line_count, length,
                              [=](T* const* quad, int64_t j) JAX_CANN_INLINE_LAMBDA {
                                Floats values[4];
                                JAX_CANN_UNROLL
                                for (int k = 0; k < 4; ++k) values[k] = load(quad[k] + j);
                                zip(values);
                                JAX_CANN_UNROLL
                                for (int k = 0; k < 4; ++k)
                                  store(rows.data + 4 * j + k * kLanes, values[k]);
                              });
  }
  const int64_t covered =
      for_each_square(line_count, length, [=](int64_t i, int64_t j) JAX_CANN_INLINE_LAMBDA {
        transpose_square(lines.from(i, j), kSquareAhead, rows.from(j, i), kLanes * rows.stride);
      });
  for_each_quad_of(lines, {covered, line_count}, length,
                   [=](T* const* quad, int64_t i, int64_t j, int64_t count) JAX_CANN_INLINE_LAMBDA {
                     Floats values[4];
                     JAX_CANN_UNROLL
                     for (int k = 0; k < 4; ++k) values[k] = load_first(quad[k] + j, count);
                     float unused[4];
                     float* const corner = rows[j] + i;
                     scatter_quads(values, [&](int lane) JAX_CANN_INLINE_LAMBDA {
                       return lane < count ? corner + lane * rows.stride : unused;
                     });
                   });
}

// Four columns of `count` rows. Spare lanes repeat the last row.
JAX_CANN_INLINE void gather_columns(const float* corner, int64_t stride, int64_t count,
                                    Floats* columns) {
  gather<4>([&](int lane)
                JAX_CANN_INLINE_LAMBDA { return corner + least(lane, count - 1) * stride; },
            columns);
}

// lines[i][j] = rows[j][i]. Rows are padded to a multiple of 4.
template <class T>
void transpose_from_rows(Lines<const float> rows, Lines<T> lines, int64_t line_count,
                         int64_t length) {
  if (rows.stride == 4 && length >= kLanes) {
    return for_each_vector_of(lines, line_count, length,
                              [=](T* const* quad, int64_t j) JAX_CANN_INLINE_LAMBDA {
                                Floats values[4];
                                JAX_CANN_UNROLL
                                for (int k = 0; k < 4; ++k)
                                  values[k] = load(rows.data + 4 * j + k * kLanes);
                                unzip(values);
                                // Backwards, as below.
                                JAX_CANN_UNROLL
                                for (int k = 3; k >= 0; --k) store(quad[k] + j, values[k]);
                              });
  }
  const int64_t covered =
      for_each_square(line_count, length, [=](int64_t i, int64_t j) JAX_CANN_INLINE_LAMBDA {
        transpose_square(rows.from(j, i), 0, lines.from(i, j), kSquareAhead);
      });
  for_each_quad_of(lines, {covered, line_count}, length,
                   [=](T* const* quad, int64_t i, int64_t j, int64_t count) JAX_CANN_INLINE_LAMBDA {
                     Floats values[4];
                     gather_columns(rows[j] + i, rows.stride, count, values);
                     // Backwards, because padding lands on the last line and must be overwritten.
                     JAX_CANN_UNROLL
                     for (int k = 3; k >= 0; --k) store_first(quad[k] + j, values[k], count);
                   });
}

// The same, past the caches: four lines at a time gather in a stage, and leave it in long bursts.
void stream_from_rows(Lines<const float> rows, Lines<float> lines, int64_t line_count,
                      int64_t length) {
  constexpr int64_t kBurst = 256;
  alignas(Floats) float stage[4][kBurst];
  for_each_piece({0, length}, kBurst, [&](Range burst) {
    for (int64_t i = 0; i < line_count; i += 4) {
      const auto transpose = [&](int64_t j, int64_t count) JAX_CANN_INLINE_LAMBDA {
        Floats values[4];
        gather_columns(rows[burst.begin + j] + i, rows.stride, count, values);
        JAX_CANN_UNROLL
        for (int k = 0; k < 4; ++k) store(stage[k] + j, values[k]);
      };
      int64_t j = 0;
      for (; j + kLanes <= burst.size(); j += kLanes) transpose(j, kLanes);
      if (j < burst.size()) transpose(j, burst.size() - j);
      for (int64_t k = 0; k < least(4, line_count - i); ++k) {
        // A later burst's ragged end is written through the caches.
        prefetch(lines[i + k], burst.end + kBurst);
        stream_bytes(lines[i + k] + burst.begin, stage[k], burst.size() * sizeof(float));
      }
    }
  });
}

// Planes of a channels-last image pass through a small tile of rows.
template <class Body>
void through_rows(const Region& region, Body body) {
  constexpr int64_t kChannels = 16, kPoints = 256;
  float rows[kChannels * kPoints + kTileSlack];
  for (int64_t c = region.channels.begin; c < region.channels.end; c += kChannels) {
    for (int64_t p = region.points.begin; p < region.points.end; p += kPoints) {
      const Region part = {region.channels.from(c, kChannels), region.points.from(p, kPoints)};
      body(part, rows, round_up(part.channels.size(), 4), c - region.channels.begin,
           p - region.points.begin);
    }
  }
}

}  // namespace

void read_rows(const Image& image, const Region& region, float* rows, int64_t stride) {
  const int64_t channels = region.channels.size(), points = region.points.size();
  with_type(image.at(region), [&](auto* data) {
    if (image.is_planar() && stride > 1) {
      transpose_into_rows(Lines{data, image.channel_stride}, Lines{rows, stride}, channels, points);
    } else {
      copy_lines(Lines{data, image.point_stride}, Lines{rows, stride}, points, channels, true);
    }
  });
}

void write_rows(const Image& image, const Region& region, const float* rows, int64_t stride) {
  const int64_t channels = region.channels.size(), points = region.points.size();
  with_type<Types::kPixels>(image.at(region), [&](auto* data) {
    if (image.is_planar() && stride > 1) {
      if constexpr (std::is_same_v<decltype(data), float*>) {
        if (image.streams && points >= kShortestStream) {
          return stream_from_rows({rows, stride}, {data, image.channel_stride}, channels, points);
        }
      }
      transpose_from_rows(Lines{rows, stride}, Lines{data, image.channel_stride}, channels, points);
    } else {
      write_lines(Lines{rows, stride}, Lines{data, image.point_stride}, points, channels,
                  channels == image.point_stride, image.streams);
    }
  });
}

void read_planes(const Image& image, const Region& region, float* planes, int64_t stride) {
  if (image.is_planar()) {
    return with_type(image.at(region), [&](auto* data) {
      copy_lines(Lines{data, image.channel_stride}, Lines{planes, stride}, region.channels.size(),
                 region.points.size(), false);
    });
  }
  through_rows(region, [&](const Region& part, float* rows, int64_t width, int64_t c, int64_t p) {
    read_rows(image, part, rows, width);
    transpose_from_rows(Lines<const float>{rows, width}, Lines{planes + c * stride + p, stride},
                        part.channels.size(), part.points.size());
  });
}

void write_planes(const Image& image, const Region& region, const float* planes, int64_t stride) {
  if (image.is_planar()) {
    return with_type<Types::kPixels>(image.at(region), [&](auto* data) {
      write_lines(Lines{planes, stride}, Lines{data, image.channel_stride}, region.channels.size(),
                  region.points.size(), false, image.streams);
    });
  }
  through_rows(region, [&](const Region& part, float* rows, int64_t width, int64_t c, int64_t p) {
    transpose_into_rows(Lines{planes + c * stride + p, stride}, Lines{rows, width},
                        part.channels.size(), part.points.size());
    write_rows(image, part, rows, width);
  });
}

}  // namespace jax_cann::JAX_CANN_ISA
