// Each line of bins takes two steps, for a block of channels. Blending the image's lines gives a
// strip, with a row of channels for each column that the box needs. Blending the strip's columns
// gives the bins. The gradient takes the same steps backwards.
#include "base/memory.h"
#include "ops/roi_align/plans.h"
#include "simd/tiles.h"

namespace jax_cann::JAX_CANN_ISA::roi_align {
namespace {

// The lines that neighbouring boxes share, in so many planes, fit the second-level cache.
constexpr int64_t kPlanesPerBlock = 16;
constexpr int64_t kChannelsPerBlock = 128;
constexpr int64_t kTileFloats = 4096;

// One thread's memory, and its block of channels.
class Strips {
 public:
  Strips(const RoiAlign& params, const Plans& plans, int64_t block)
      : params_(params),
        plans_(plans),
        binning_(params.binning),
        block_(block),
        tile_lines_(least(most(kTileFloats / (binning_.columns * block), 1), binning_.lines)),
        tile_((tile_lines_ * binning_.columns * block + kTileSlack) * sizeof(float)),
        strip_(round_up(binning_.width, kLanes) * block * sizeof(float)) {}

  void pool(const Plans::Box& box, Range channels) const {
    for_each_tile(box, channels, [&](const Image& y, const Region& region, Range lines) {
      float* bin = tile_.as<float>();
      if (box.image < 0) std::memset(bin, 0, region.points.size() * block_ * sizeof(float));
      for (int64_t line = lines.begin; box.image >= 0 && line < lines.end; ++line) {
        with_type(first_of(box, channels), [&](const auto* x) {
          params_.channel_last ? read_rows_of(x, box, line, channels.size())
                               : read_planes_of(x, box, line, channels.size());
        });
        for (int64_t column = 0; column < binning_.columns; ++column, bin += block_)
          blend_rows(strip(channels), plans_.column_taps(box, column), bin);
      }
      write_rows(y, region, tile_.as<float>(), block_);
    });
  }

  void spread(const Plans::Box& box, Range channels) const {
    if (box.image < 0) return;
    float* const dx = static_cast<float*>(first_of(box, channels).data);
    for_each_tile(box, channels, [&](const Image& dy, const Region& region, Range lines) {
      const float* bin = tile_.as<float>();
      read_rows(dy, region, tile_.as<float>(), block_);
      for (int64_t line = lines.begin; line < lines.end; ++line) {
        std::memset(strip_.as<float>(), 0,
                    box.windows.size() * plans_.window_width() * block_ * sizeof(float));
        for (int64_t column = 0; column < binning_.columns; ++column, bin += block_)
          add_to_rows(strip(channels), plans_.column_taps(box, column), bin);
        params_.channel_last ? add_to_rows_of(dx, box, line, channels.size())
                             : add_to_planes_of(dx, box, line, channels.size());
      }
    });
  }

 private:
  // Whole vectors, whose spare lanes are never used.
  RowTable<float> strip(Range channels) const {
    return {strip_.as<float>(), block_, round_up(channels.size(), kLanes)};
  }

  Elements first_of(const Plans::Box& box, Range channels) const {
    return image_of(params_.x, box.image, params_.channels, binning_.pixels(), params_.channel_last)
        .at(channels.begin, 0);
  }

  // Calls `body(y, region, lines)` for as many lines of bins as fit the tile.
  template <class Body>
  void for_each_tile(const Plans::Box& box, Range channels, const Body& body) const {
    const Image y =
        image_of(params_.y, box.number, params_.channels, binning_.bins(), params_.channel_last);
    for_each_piece({0, binning_.lines}, tile_lines_, [&](Range lines) {
      body(y, Region{channels, {lines.begin * binning_.columns, lines.end * binning_.columns}},
           lines);
    });
  }

  // Calls `body(first_column, first_row_of_strip)`.
  template <class Body>
  JAX_CANN_INLINE void for_each_window(const Plans::Box& box, const Body& body) const {
    float* rows = strip_.as<float>();
    for (int64_t window = box.windows.begin; window < box.windows.end; ++window) {
      body(int64_t{plans_.window_start(window)}, rows);
      rows += plans_.window_width() * block_;
    }
  }

  template <class T>
  RowTable<T> column_of(T* x, int64_t column, int64_t channels) const {
    return {x + column * params_.channels, binning_.width * params_.channels, channels};
  }

  template <class T>
  void read_rows_of(const T* x, const Plans::Box& box, int64_t line, int64_t channels) const {
    for_each_window(box, [&](int64_t column, float* row) JAX_CANN_INLINE_LAMBDA {
      blend_rows(column_of(x, column, channels), plans_.line_taps(box, line), row);
    });
  }

  void add_to_rows_of(float* dx, const Plans::Box& box, int64_t line, int64_t channels) const {
    for_each_window(box, [&](int64_t column, const float* row) JAX_CANN_INLINE_LAMBDA {
      add_to_rows(column_of(dx, column, channels), plans_.line_taps(box, line), row);
    });
  }

  // Calls `body(corner, rows, planes, columns)` for squares of up to kLanes planes and columns.
  template <class T, class Body>
  JAX_CANN_INLINE void for_each_square(T* x, const Plans::Box& box, int64_t channels,
                                       const Body& body) const {
    const int64_t width = plans_.window_width();
    for (int64_t first = 0; first < channels; first += kLanes) {
      for_each_window(box, [&](int64_t column, float* rows) JAX_CANN_INLINE_LAMBDA {
        T* const corner = x + first * binning_.pixels() + column;
        channels - first >= kLanes&& width == kLanes
            ? body(corner, rows + first, kLanes, kLanes)
            : body(corner, rows + first, channels - first, width);
      });
    }
  }

  template <class T>
  void read_planes_of(const T* x, const Plans::Box& box, int64_t line, int64_t channels) const {
    const RowTaps taps = plans_.line_taps(box, line);
    const int64_t plane = binning_.pixels(), width = binning_.width, block = block_;
    for_each_square(
        x, box, channels,
        [&](const T* corner, float* rows, int64_t planes, int64_t columns) JAX_CANN_INLINE_LAMBDA {
          Floats sums[kLanes] = {};
          for (int64_t tap = 0; tap < taps.count; ++tap) {
            const T* const pixels = corner + taps.rows[tap] * width;
            const Floats weight = splat(taps.weights[tap]);
            JAX_CANN_UNROLL
            for (int i = 0; i < kLanes; ++i) {
              if (i < planes)
                sums[i] = mul_add(load_first(pixels + i * plane, columns), weight, sums[i]);
            }
          }
          transpose(sums);
          JAX_CANN_UNROLL
          for (int i = 0; i < kLanes; ++i) store(rows + i * block, sums[i]);
        });
  }

  void add_to_planes_of(float* dx, const Plans::Box& box, int64_t line, int64_t channels) const {
    const RowTaps taps = plans_.line_taps(box, line);
    const int64_t plane = binning_.pixels(), width = binning_.width, block = block_;
    for_each_square(
        dx, box, channels,
        [&](float* corner, const float* rows, int64_t planes, int64_t columns)
            JAX_CANN_INLINE_LAMBDA {
              Floats terms[kLanes];
              JAX_CANN_UNROLL
              for (int i = 0; i < kLanes; ++i) terms[i] = load(rows + i * block);
              transpose(terms);
              for (int64_t tap = 0; tap < taps.count; ++tap) {
                float* const pixels = corner + taps.rows[tap] * width;
                const Floats weight = splat(taps.weights[tap]);
                JAX_CANN_UNROLL
                for (int i = 0; i < kLanes; ++i) {
                  if (i < planes)
                    store_first(pixels + i * plane,
                                mul_add(terms[i], weight, load_first(pixels + i * plane, columns)),
                                columns);
                }
              }
            });
  }

  const RoiAlign& params_;
  const Plans& plans_;
  const Binning& binning_;
  int64_t block_;
  int64_t tile_lines_;
  Scratch tile_;  // a row of channels for each bin
  Scratch strip_;
};

int64_t block_of(const RoiAlign& params) {
  return least(params.channel_last ? kChannelsPerBlock : kPlanesPerBlock,
               round_up(params.channels, kLanes));
}

int32_t window_width_of(const RoiAlign& params) {
  return static_cast<int32_t>(params.channel_last ? 1 : least(kLanes, params.binning.width));
}

}  // namespace

void roi_align_forward(const RoiAlign& params, const Workers& workers) {
  const int64_t block = block_of(params), blocks = ceil_div(params.channels, block);
  map_fresh_pages(params.y.data,
                  params.y_batch.slices() * params.box_count * params.channels *
                      params.binning.bins() * size_of(params.y.dtype),
                  workers);
  for (Plans plans(params, window_width_of(params)); plans.advance();) {
    workers.for_runs(
        blocks, plans.boxes().size(), block * plans.cycles(), [&](int64_t number, Range boxes) {
          const Strips strips(params, plans, block);
          for (int64_t box = boxes.begin; box < boxes.end; ++box)
            strips.pool(plans.boxes()[box], Range{0, params.channels}.from(number * block, block));
        });
  }
}

// A task owns a block of channels of one image, and adds its boxes in the plans' order.
void roi_align_grad(const RoiAlign& params, const Workers& workers) {
  const int64_t block = block_of(params), blocks = ceil_div(params.channels, block);
  clear_sums(static_cast<float*>(params.x.data),
             params.x_batch.slices() * params.binning.images * params.image_size(), workers);
  if (params.binning.bins() == 0) return;
  for (Plans plans(params, window_width_of(params)); plans.advance();) {
    const std::vector<Plans::Box>& boxes = plans.boxes();
    std::vector<size_t> starts = {0};
    for (size_t box = 1; box <= boxes.size(); ++box) {
      if (box == boxes.size() || boxes[box].image != boxes[box - 1].image) starts.push_back(box);
    }
    const int64_t images = starts.size() - 1;
    workers.for_each(
        images * blocks, block * plans.cycles() * boxes.size() / images, [&](int64_t task) {
          const Strips strips(params, plans, block);
          for (size_t box = starts[task / blocks]; box < starts[task / blocks + 1]; ++box)
            strips.spread(boxes[box], Range{0, params.channels}.from(task % blocks * block, block));
        });
  }
}

}  // namespace jax_cann::JAX_CANN_ISA::roi_align
