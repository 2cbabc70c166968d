// Sampling a steep grid, as of a picture turned by a right angle. Each of its points would read a
// new line of the image, and a new page. So blocks of the grid are transposed, sampled like any
// other grid, and their values are transposed back.
#pragma once

#include "base/memory.h"
#include "ops/grid_sample/kernels/job.h"

namespace jax_cann::JAX_CANN_ISA::grid_sample {

// Calls `body(lines, columns)` for the same share of an entry's rectangles as `run` is of its
// points.
template <class Body>
void for_each_rectangle(const GridSample& params, int64_t lines, int64_t columns, Range run,
                        const Body& body) {
  const int64_t width = params.line_points, height = params.points / width;
  const int64_t across = ceil_div(width, columns), count = across * ceil_div(height, lines);
  const auto rectangle_at = [&](int64_t point) {
    return static_cast<int64_t>(static_cast<double>(point) / params.points * count);
  };
  for (int64_t i = rectangle_at(run.begin); i < rectangle_at(run.end); ++i) {
    body(Range{0, height}.from(i / across * lines, lines),
         Range{0, width}.from(i % across * columns, columns));
  }
}

template <class S>
class Blocks {
 public:
  Blocks(const Job<S>& job, survey::Steepness steepness)
      : job_(job),
        width_(job.params.line_points),
        is_flipped_(steepness == survey::Steepness::kLeftward),
        memory_((kPlane * (2 + job.params.channels) + kTileSlack) * sizeof(float)),
        transposed_(job.params),
        locator_(transposed_) {
    transposed_.grid = {coordinates(), DType::kFloat32};
    transposed_.grid_batch = BatchMap(Shape(), Shape());
    // A column prefetches the pixels of a later one, which may be in the next block.
    locator_.look_ahead(
        {survey::pixels_ahead(job.params, job.entry, tuning::transposed::kColumnsAhead)});
    job.params.plan.note(Path::kTransposed);
  }

  // Calls `body(job, points)` for the same share of the entry's blocks as `run` is of its points.
  template <class Body>
  void sample(Range run, const Body& body) {
    const Image y = {{values(), DType::kFloat32}, kPlane, 1};
    const int64_t band = least(kMostLines, job_.params.points / width_ / kBlockSide * kBlockSide);
    for_each_rectangle(job_.params, band, kBlockSide, run, [&](Range lines, Range columns) {
      transposed_.line_points = round_up(lines.size(), kBlockSide);
      transposed_.points = columns.size() * height();
      read_grid(lines, columns);
      body(Job<S>{transposed_, locator_, 0, job_.x, y}, Range{0, transposed_.points});
      write_values(lines, columns);
    });
  }

 private:
  static constexpr int64_t kBlockSide = tuning::transposed::kBlockSide,
                           kMostLines = tuning::transposed::kMostLines;
  // The extra vector keeps the planes out of each other's cache sets.
  static constexpr int64_t kPlane = kMostLines * kBlockSide + kLanes;

  int64_t height() const { return transposed_.line_points; }
  float* coordinates() const { return memory_.as<float>(); }
  float* values() const { return coordinates() + 2 * kPlane; }

  // Lines are taken in the order that leads rightward in the image, so that windows can read them.
  int64_t first_point(Range lines, Range columns) const {
    return (is_flipped_ ? lines.end - 1 : lines.begin) * width_ + columns.begin;
  }
  int64_t line_stride() const { return is_flipped_ ? -width_ : width_; }

  // The last band of lines is filled up with lines of the one before.
  void read_grid(Range lines, Range columns) {
    const int64_t lines_read = height();
    const int64_t first = first_point({lines.end - lines_read, lines.end}, columns);
    read_rows({grid_from<S>(job_.params, job_.entry, first), 2 * line_stride(), 1},
              {{0, lines_read}, {0, 2 * columns.size()}}, coordinates(), lines_read);
    // A column's x and y now lie apart, and a grid has them in pairs.
    for (int64_t column = 0; column < columns.size(); ++column) {
      float* const points = coordinates() + 2 * lines_read * column;
      Floats groups[kMostLines / kLanes][2];
      for (int64_t i = 0; i < lines_read / kLanes; ++i) {
        groups[i][0] = load(points + i * kLanes);
        groups[i][1] = load(points + i * kLanes + lines_read);
        zip(groups[i]);
      }
      std::memcpy(points, groups, 2 * lines_read * sizeof(float));
    }
  }

  void write_values(Range lines, Range columns) const {
    const float* const own = values() + (is_flipped_ ? 0 : height() - lines.size());
    for (int64_t c = 0; c < job_.params.channels; ++c) {
      write_rows({job_.y.at(c, first_point(lines, columns)), line_stride(), 1},
                 {{0, lines.size()}, {0, columns.size()}}, own + c * kPlane, height());
    }
  }

  const Job<S>& job_;
  int64_t width_;
  bool is_flipped_;
  Scratch memory_;
  GridSample transposed_;
  Locator<S> locator_;
};

}  // namespace jax_cann::JAX_CANN_ISA::grid_sample
