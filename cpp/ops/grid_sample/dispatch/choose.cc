#include "ops/grid_sample/dispatch/choose.h"

#include <algorithm>
#include <atomic>
#include <stdexcept>

#include "ops/grid_sample/dispatch/call_paths.h"
#include "ops/grid_sample/dispatch/lanes.h"
#include "ops/grid_sample/dispatch/tile_paths.h"

namespace jax_cann::grid_sample {
namespace {

struct Rule {
  Path path;
  const char* name;
  bool (*supports)(const Choice&);
  bool (*pays)(const Choice&);
  void (*apply)(Choice&);
};

template <class P>
constexpr Rule rule(Path path, const char* name, void (*apply)(Choice&) = nullptr) {
  return {path, name, P::supports, P::pays, apply};
}

constexpr Rule kRules[] = {
    rule<Column>(Path::kColumn, "column", Column::apply),
    rule<EightLanes>(Path::kEightLanes, "eight_lanes", EightLanes::apply),
    rule<Lattice>(Path::kLattice, "lattice"),
    rule<Cells>(Path::kCells, "cells"),
    rule<InPlace>(Path::kInPlace, "in_place"),
    rule<Stacks>(Path::kStacks, "stacks", Stacks::apply),
    rule<ChannelBlocks>(Path::kChannelBlocks, "channel_blocks", ChannelBlocks::apply),
    rule<Transposed>(Path::kTransposed, "transposed"),
    rule<Packed>(Path::kPacked, "packed"),
    rule<Quads>(Path::kQuads, "quads"),
    rule<Patches>(Path::kPatches, "patches"),
    rule<Windows>(Path::kWindows, "windows"),
    rule<Boxes>(Path::kBoxes, "boxes"),
    rule<Nearest>(Path::kNearest, "nearest"),
    rule<Pipeline>(Path::kPipeline, "pipeline"),
    rule<Unrolled>(Path::kUnrolled, "unrolled"),
    rule<SmallCopy>(Path::kSmallCopy, "small_copy"),
    rule<LineGaps>(Path::kLineGaps, "line_gaps", LineGaps::apply),
    rule<TapPrefetch>(Path::kTapPrefetch, "tap_prefetch"),
    rule<LinePrefetch>(Path::kLinePrefetch, "line_prefetch"),
};

std::atomic<PathSet> disabled_paths{0}, forced_paths{0};

PathSet set_of(const std::vector<std::string>& names) {
  PathSet paths = 0;
  for (const std::string& name : names) {
    const auto found = std::find_if(std::begin(kRules), std::end(kRules),
                                    [&](const Rule& rule) { return name == rule.name; });
    if (found == std::end(kRules)) throw std::invalid_argument("no path is named " + name);
    paths |= bit_of(found->path);
  }
  return paths;
}

}  // namespace

GridSample choose(Kernel kernel, GridSample params) {
  const PathSet disabled = disabled_paths.load(std::memory_order_relaxed);
  const PathSet forced = forced_paths.load(std::memory_order_relaxed);
  Choice call = {std::move(params), kernel, active_lanes()};
  for (const Rule& rule : kRules) {
    const PathSet bit = bit_of(rule.path);
    if (disabled & bit || !rule.supports(call) || !(forced & bit || rule.pays(call))) continue;
    call.plan.paths |= bit;
    if (rule.apply) rule.apply(call);
  }
  return std::move(call);
}

std::vector<std::string> path_names() {
  std::vector<std::string> names;
  for (const Rule& rule : kRules) names.push_back(rule.name);
  return names;
}

std::string describe(PathSet paths) {
  std::string text;
  int count = 0;
  for (const Rule& rule : kRules) {
    if (!(paths & bit_of(rule.path))) continue;
    text += (count == 0 ? "path=" : count == 1 ? " also=" : ",") + std::string(rule.name);
    ++count;
  }
  return count == 0 ? "path=general" : text;
}

void override_paths(const std::vector<std::string>& disabled,
                    const std::vector<std::string>& forced) {
  const PathSet off = set_of(disabled), on = set_of(forced);
  disabled_paths = off;
  forced_paths = on;
}

}  // namespace jax_cann::grid_sample
