// The boxes of a call as lists of taps. A bin's samples form a lattice, so each axis gets its own
// list, in which the samples' taps of one pixel are merged.
#pragma once

#include <algorithm>
#include <tuple>
#include <vector>

#include "ops/roi_align/params.h"
#include "rows/rows.h"

namespace jax_cann::JAX_CANN_ISA::roi_align {

class Plans {
 public:
  struct Box {
    int64_t image;   // in all of x, or -1
    int64_t number;  // in all of y
    // The first list is of its first line of bins, and the columns' follow the lines'. A column's
    // taps count along its windows, and not along the image.
    int64_t first_list;
    Range windows;
  };

  // A window is so many neighbouring columns of the image, of which the box needs some.
  Plans(const RoiAlign& params, int32_t window_width)
      : params_(params), window_width_(window_width) {
    for (int64_t entry = 0; entry < params.y_batch.entries(); ++entry) {
      for (int64_t box = 0; box < params.box_count; ++box) {
        const float* const corners =
            params.boxes + 5 * (params.boxes_batch.slice_of(entry) * params.box_count + box);
        const BinnedBox binned = params.binning.of(corners);
        const int64_t image = params.x_batch.slice_of(entry) * params.binning.images + binned.image;
        waiting_.push_back({binned.image < 0 ? -1 : image, binned.image < 0 ? 0 : binned.down.start,
                            entry * params.box_count + box, corners});
      }
    }
    // Down each image, so that the lines of a few channels stay in the cache.
    std::sort(waiting_.begin(), waiting_.end(), [](const Waiting& a, const Waiting& b) {
      return std::tie(a.image, a.top, a.order) > std::tie(b.image, b.top, b.order);
    });
  }

  // Replaces the plans with those of the next boxes, if there are more.
  bool advance() {
    boxes_.clear(), windows_.clear(), rows_.clear(), weights_.clear();
    starts_.assign(1, 0);
    for (; !waiting_.empty() && rows_.size() + starts_.size() < kMostTaps; waiting_.pop_back())
      add(waiting_.back());
    return !boxes_.empty();
  }

  const std::vector<Box>& boxes() const { return boxes_; }
  int32_t window_width() const { return window_width_; }
  int32_t window_start(int64_t window) const { return windows_[window]; }
  RowTaps line_taps(const Box& box, int64_t line) const { return list(box.first_list + line); }
  RowTaps column_taps(const Box& box, int64_t column) const {
    return list(box.first_list + params_.binning.lines + column);
  }
  // For one channel.
  double cycles() const { return cycles_ / boxes_.size(); }

 private:
#if defined(JAX_CANN_SANITIZE)
  static constexpr size_t kMostTaps = 1 << 10;  // so that random calls take several rounds
#else
  static constexpr size_t kMostTaps = 1 << 19;
#endif

  struct Waiting {
    int64_t image;
    float top;
    int64_t order;
    const float* corners;
  };

  RowTaps list(int64_t number) const {
    return {rows_.data() + starts_[number], weights_.data() + starts_[number],
            starts_[number + 1] - starts_[number]};
  }

  void add(const Waiting& box) {
    if (boxes_.empty()) cycles_ = 0;
    const int64_t first_list = starts_.size() - 1, first_window = windows_.size();
    const int64_t first_tap = rows_.size();
    if (box.image >= 0) {
      const BinnedBox binned = params_.binning.of(box.corners);
      add_lists(binned.down, params_.binning.lines);
      const int64_t first_column = rows_.size();
      add_lists(binned.across, params_.binning.columns);
      add_windows(first_column);
      cycles_ +=
          0.15 * (first_column - first_tap) * (windows_.size() - first_window) * window_width_;
    }
    cycles_ += 1 + params_.binning.bins();
    const int64_t entry = box.order / params_.box_count;
    boxes_.push_back(
        {box.image,
         params_.y_batch.slice_of(entry) * params_.box_count + box.order % params_.box_count,
         first_list,
         {first_window, static_cast<int64_t>(windows_.size())}});
  }

  void add_lists(const Side& side, int32_t bins) {
    for (int32_t bin = 0; bin < bins; ++bin) {
      side.for_each_tap(bin, [&](int32_t pixel, float weight) {
        // Samples run one way, so a pixel comes again soon or never.
        const int64_t end = rows_.size();
        for (int64_t tap = end - 1; tap >= most(end - 3, starts_.back()); --tap) {
          if (rows_[tap] == pixel) return void(weights_[tap] += weight);
        }
        rows_.push_back(pixel);
        weights_.push_back(weight);
      });
      starts_.push_back(rows_.size());
    }
  }

  // A large box with few samples leaves gaps between its windows. None passes the end of a line.
  void add_windows(int64_t first_tap) {
    const auto taps = rows_.begin() + first_tap;
    if (taps == rows_.end()) return;
    const auto [lowest, highest] = std::minmax_element(taps, rows_.end());
    const int32_t left = *lowest, first_window = static_cast<int32_t>(windows_.size());
    shifts_.assign((*highest - left) / window_width_ + 1, kUnused);
    for (auto tap = taps; tap < rows_.end(); ++tap) {
      const int32_t window = (*tap - left) / window_width_;
      if (shifts_[window] == kUnused) {
        const int32_t start = static_cast<int32_t>(
            least(left + window * window_width_, params_.binning.width - window_width_));
        shifts_[window] =
            (static_cast<int32_t>(windows_.size()) - first_window) * window_width_ - start;
        windows_.push_back(start);
      }
      *tap += shifts_[window];
    }
  }

  static constexpr int32_t kUnused = INT32_MIN;

  const RoiAlign& params_;
  int32_t window_width_;
  std::vector<Waiting> waiting_;  // the last is next
  std::vector<Box> boxes_;
  std::vector<int32_t> windows_;
  std::vector<int64_t> starts_;
  std::vector<int32_t> rows_;
  std::vector<float> weights_;
  std::vector<int32_t> shifts_;
  double cycles_ = 0;
};

}  // namespace jax_cann::JAX_CANN_ISA::roi_align
