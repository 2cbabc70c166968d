// The gradient in the features. One task owns a block of channels in a band of points, and adds
// their samples in order, so the cut never changes a result.
#include "base/memory.h"
#include "ops/stack_group_points/add.h"
#include "simd/tiles.h"

namespace jax_cann::JAX_CANN_ISA::stack_group_points {
namespace {

struct Cut {
  int64_t block;  // channels, and floats for each point of the sums
  int64_t bands;
};

// How many bands cost little more than one. Within a cloud, each band reads all of dy.
int64_t cheap_bands(const StackGroupPoints& params, int64_t wanted) {
  // Each also scans the counts.
  constexpr int64_t kMostBands = 64;
  const int64_t samples = params.features_batch.sharers() * params.rows.total * params.samples;
  const int64_t in_cloud = has_wide_single_rows(params.channels, params.samples)
                               ? most(wanted, params.channels / 16)
                               : most(params.points.total / most(samples, 1), 1);
  return least(most(params.points.clouds, 1) * in_cloud, most(wanted, kMostBands));
}

// Into at least `wanted` tasks, if there is so much. Blocks write the gradient in strips, which is
// slow, so cheap bands come first.
Cut choose_cut(const StackGroupPoints& params, int64_t wanted) {
  constexpr int64_t kCachedFloats = 64 << 10, kMostFloats = 2 << 20;
  constexpr int64_t kLineFloats = kCacheLine / sizeof(float);
  const int64_t channels = params.channels, points = params.points.total;
  const int64_t cheap = cheap_bands(params, wanted);
  const int64_t blocks = ceil_div(most(wanted, ceil_div(points * channels, kMostFloats)), cheap);
  const int64_t widest = channels == 1 ? 1 : least(round_up(channels, 4), Dump::kMostChannels);
  // Strips wider than two lines write no faster, and their sums leave the caches sooner.
  const int64_t strip = least(round_up(ceil_div(channels, blocks), kLineFloats), 2 * kLineFloats);
  const int64_t block = blocks == 1 ? widest : least(strip, widest);
  const int64_t needed =
      most(ceil_div(wanted, ceil_div(channels, block)), ceil_div(points * block, kMostFloats));
  return {block, least(most(needed, least(cheap, points * block / kCachedFloats)), points)};
}

// Where a band starts: at the start of a cloud, if one is within half a band of its even share.
int64_t start_of(const StackGroupPoints& params, int64_t slice, int64_t band, int64_t bands) {
  const int64_t points = params.points.total, even = points * band / bands;
  if (band == 0 || band == bands || params.features_batch.sharers() == 0) return even;
  const int64_t entry = params.features_batch.entry_of(slice, 0);
  Range cloud = {0, 0};
  for (int64_t i = 0; i < params.points.clouds && cloud.end < even; ++i)
    cloud = params.points.after(cloud, entry, i);
  const int64_t nearest = even - cloud.begin < cloud.end - even ? cloud.begin : cloud.end;
  return 2 * std::abs(nearest - even) < points / bands ? nearest : even;
}

// `sums` has `stride` floats for each point of the part.
void add_entry(const StackGroupPoints& params, int64_t entry, const Region& part, float* sums,
               int64_t stride) {
  const int64_t samples = params.samples, row_size = params.channels * samples;
  const int64_t dy_size = params.rows.total * row_size, bytes = stride * sizeof(float);
  Dump dump(stride);
  for_each_cloud(
      params.points, params.rows, entry, {0, params.rows.total}, [&](Range cloud, Range rows) {
        const Range reached = cloud.within(part.points);
        if (reached.size() <= 0) return;
        const Longs origin =
            address_of(sums) + static_cast<uint64_t>((cloud.begin - part.points.begin) * bytes);
        const auto locate = [origin, bytes, misses = dump.addresses(),
                             first = reached.begin - cloud.begin,
                             end = reached.end - cloud.begin](Longs index) JAX_CANN_INLINE_LAMBDA {
          return is_within(index, end) & ~is_within(index, first) ? origin + offset_of(index, bytes)
                                                                  : misses;
        };
        with_type(params.y + params.y_batch.slice_of(entry) * dy_size, [&](const auto* dy) {
          const auto add = adder_for<std::decay_t<decltype(*dy)>>(params);
          for_each_sheet<float>(params, entry, rows, locate, [&](const Sheet<float>& sheet) {
            add(sheet, {dy + sheet.rows.begin * row_size + part.channels.begin * samples +
                            sheet.samples.begin,
                        dy + dy_size, part.channels.size(), samples, row_size, dump});
          });
        });
      });
}

}  // namespace

void stack_group_points_grad(const StackGroupPoints& params, const Workers& workers) {
  const int64_t channels = params.channels, points = params.points.total;
  const int64_t slices = params.features_batch.slices(),
                samples = params.rows.total * params.samples;
  const double cycles =
      (2.0 + channels) * params.y_batch.entries() * samples + 0.5 * slices * points * channels;
  const Cut cut = choose_cut(params, ceil_div(workers.threads_for(cycles), slices));
  const int64_t blocks = ceil_div(channels, cut.block), tasks = slices * cut.bands * blocks;
  const bool is_in_place = params.features.dtype == DType::kFloat32 && cut.block == channels;

  workers.for_each(tasks, cycles / tasks, [&](int64_t task) {
    const int64_t slice = task / blocks / cut.bands, band = task / blocks % cut.bands;
    const Region part = {
        Range{0, channels}.from(task % blocks * cut.block, cut.block),
        {start_of(params, slice, band, cut.bands), start_of(params, slice, band + 1, cut.bands)}};
    const Image gradient = image_of(params.features, slice, channels, points, true);
    const int64_t floats = part.points.size() * cut.block;
    const Scratch scratch(is_in_place ? 0 : (floats + kTileSlack) * sizeof(float));
    float* const sums =
        is_in_place ? static_cast<float*>(gradient.at(part).data) : scratch.as<float>();
    std::memset(sums, 0, floats * sizeof(float));
    for (int64_t sharer = 0; samples > 0 && sharer < params.features_batch.sharers(); ++sharer)
      add_entry(params, params.features_batch.entry_of(slice, sharer), part, sums, cut.block);
    if (!is_in_place) write_rows(gradient, part, sums, cut.block);
  });
}

}  // namespace jax_cann::JAX_CANN_ISA::stack_group_points
