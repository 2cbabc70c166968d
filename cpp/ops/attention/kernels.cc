// Each query's taps are found once, and used at once, so no sample is ever stored. A query's heads
// stay together, because one head's rows alone fall into few of the cache's sets.
#include "ops/attention/taps.h"

namespace jax_cann::JAX_CANN_ISA::attention {
namespace {

double cycles_per_query(const Attention& params) {
  return 50 + params.query_points() * (10.0 + params.depth / 2);
}

int64_t place_in_y(const Attention& params, int64_t entry, int64_t query) {
  return (params.y_batch.slice_of(entry) * params.queries + query) * params.heads * params.depth;
}

// Calls `body(taps, table, y, query)`, where queries are numbered through the whole batch.
template <class Body>
void for_each_query(const Attention& params, Range queries, const Body& body) {
  QueryTaps taps(params, {0, params.heads});
  for_each_run_of(queries, params.queries, [&](int64_t entry, Range own) {
    with_type(
        params.value + params.value_batch.slice_of(entry) * params.value_size(), [&](auto* value) {
          for (int64_t query = own.begin; query < own.end; ++query) {
            taps.move_to(entry, query);
            body(taps, RowTable{value, params.depth, params.depth},
                 static_cast<decltype(value)>(params.y.data) + place_in_y(params, entry, query),
                 entry * params.queries + query);
          }
        });
  });
}

// From each tap's dot product with dy.
void write_point_gradients(const QueryTaps& taps, const float* dots, int64_t count,
                           float* locations, float* weights) {
  for (int64_t point = 0; point < count; point += kLanes) {
    const QueryTaps::Group group = taps.group_at(point);
    const auto blend = [](const Pair& along, Floats a, Floats b) JAX_CANN_INLINE_LAMBDA {
      return mul_add(along.weights[1], b, along.weights[0] * a);
    };
    Floats d[4];
    load_unzipped(dots + 4 * point, d);
    const Floats top = blend(group.x, d[0], d[1]), bottom = blend(group.x, d[2], d[3]);
    Floats slopes[2] = {
        blend(group.y, d[1] - d[0], d[3] - d[2]) * group.weight * to_floats(group.width),
        (bottom - top) * group.weight * to_floats(group.height)};
    zip(slopes);
    const int64_t left = count - point;
    store_first(weights + point, blend(group.y, top, bottom), left);
    store_first(locations + 2 * point, slopes[0], 2 * left);
    if (2 * left > kLanes)
      store_first(locations + 2 * point + kLanes, slopes[1], 2 * left - kLanes);
  }
}

}  // namespace

void attention_forward(const Attention& params, const Workers& workers) {
  workers.for_ranges(
      params.y_batch.entries() * params.queries, cycles_per_query(params), [&](Range queries) {
        for_each_query(params, queries, [&](const QueryTaps& taps, auto table, auto* y, int64_t) {
          for (int64_t head = 0; head < params.heads; ++head)
            blend_rows(table, taps.of_head(head), y + head * params.depth);
        });
      });
}

void attention_grad_points(const Attention& params, const Workers& workers) {
  const int64_t count = params.query_points();
  workers.for_ranges(
      params.y_batch.entries() * params.queries, cycles_per_query(params), [&](Range queries) {
        std::vector<float> dots(4 * round_up(count, kLanes));
        for_each_query(params, queries,
                       [&](const QueryTaps& taps, auto table, auto* dy, int64_t query) {
                         for (int64_t head = 0; head < params.heads; ++head) {
                           const RowTaps own = taps.of_head(head);
                           dot_rows(table, own.rows, own.count, dy + head * params.depth,
                                    dots.data() + head * own.count);
                         }
                         write_point_gradients(taps, dots.data(), count,
                                               params.location_gradient + 2 * query * count,
                                               params.weight_gradient + query * count);
                       });
      });
}

// A task owns some heads of one slice, or some channels of one head, and adds the queries in order.
void attention_grad_value(const Attention& params, const Workers& workers) {
  float* const sums = static_cast<float*>(params.value.data);
  const int64_t slices = params.value_batch.slices(), heads = params.heads, depth = params.depth;
  clear_sums(sums, slices * params.value_size(), workers);
  const double cycles = 2 * params.y_batch.entries() * params.queries * cycles_per_query(params);
  const int64_t wanted = ceil_div(workers.threads_for(cycles), slices);
  const int64_t teams = least(wanted, heads);
  const int64_t block = round_up(ceil_div(depth, wanted / teams), kCacheLine / sizeof(float));
  const int64_t blocks = ceil_div(depth, block), tasks = slices * teams * blocks;
  workers.for_each(tasks, 1 + cycles / tasks, [&](int64_t task) {
    const int64_t slice = task / blocks / teams, team = task / blocks % teams;
    const Range own = {heads * team / teams, heads * (team + 1) / teams};
    const Range channels = Range{0, depth}.from(task % blocks * block, block);
    const RowTable table = {sums + slice * params.value_size() + channels.begin, depth,
                            channels.size()};
    QueryTaps taps(params, own);
    for (int64_t sharer = 0; sharer < params.value_batch.sharers(); ++sharer) {
      const int64_t entry = params.value_batch.entry_of(slice, sharer);
      for (int64_t query = 0; query < params.queries; ++query) {
        taps.move_to(entry, query);
        with_type(params.y + place_in_y(params, entry, query), [&](const auto* dy) {
          for (int64_t head = own.begin; head < own.end; ++head)
            add_to_rows(table, taps.of_head(head - own.begin), dy + head * depth + channels.begin);
        });
      }
    }
  });
}

}  // namespace jax_cann::JAX_CANN_ISA::attention
