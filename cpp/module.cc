// The Python extension: hands over the table of handlers.
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "base/streaming.h"
#include "ffi/call.h"
#include "ops/grid_sample/dispatch/choose.h"
#include "simd/dispatch.h"

namespace jax_cann {

std::vector<Handler> attention_handlers();
std::vector<Handler> ball_query_handlers();
std::vector<Handler> dropout_handlers();
std::vector<Handler> extract_glimpse_handlers();
std::vector<Handler> furthest_points_handlers();
std::vector<Handler> ger_handlers();
std::vector<Handler> grid_sample_handlers();
std::vector<Handler> interpolate_points_handlers();
std::vector<Handler> knn_handlers();
std::vector<Handler> nms_handlers();
std::vector<Handler> roi_align_handlers();
std::vector<Handler> stack_group_points_handlers();

namespace {

constexpr std::vector<Handler> (*kOperators[])() = {
    attention_handlers,
    ball_query_handlers,
    dropout_handlers,
    extract_glimpse_handlers,
    furthest_points_handlers,
    ger_handlers,
    grid_sample_handlers,
    interpolate_points_handlers,
    knn_handlers,
    nms_handlers,
    roi_align_handlers,
    stack_group_points_handlers,
};

// Only a running call can see XLA's thread pool.
void report_thread_count(const Call& call) {
  call.require_counts(0, 1);
  const Buffer count = call.result(0, "count", 0);
  require(count.batch.empty(), "count must be a scalar");
  *count.as<int32_t>(xla::ffi::DataType::S32) = call.workers().threads();
}

pybind11::capsule to_capsule(const Handler& entry) {
  return pybind11::capsule(reinterpret_cast<void*>(entry.function));
}

pybind11::dict handlers() {
  pybind11::dict table;
  for (auto handlers_of : kOperators) {
    for (const Handler& entry : handlers_of()) table[entry.name] = to_capsule(entry);
  }
  return table;
}

}  // namespace

PYBIND11_MODULE(_native, module) {
  module.attr("jaxlib_version") = JAX_CANN_JAXLIB_VERSION;
  module.def("handlers", handlers);
  module.def("thread_count_handler",
             [] { return to_capsule(handler<report_thread_count>("jax_cann_thread_count")); });
  module.def("supported_instruction_sets", supported_instruction_sets);
  module.def("active_instruction_set", [] { return active_instruction_set(); });
  module.def("use_instruction_set", use_instruction_set);
  module.def("force_thread_count", force_thread_count);
  module.def("set_verbose", set_verbose);
  module.def("path_names", grid_sample::path_names);
  module.def("override_paths", grid_sample::override_paths);
  module.def("force_streaming", force_streaming);
}

}  // namespace jax_cann
