#include "ffi/arguments.h"

namespace jax_cann {
namespace {

namespace ffi = xla::ffi;

std::string to_text(ShapeView shape) {
  std::string text;
  for (int64_t size : shape) text += (text.empty() ? "" : ", ") + std::to_string(size);
  return "(" + text + ")";
}

Buffer split_axes(const ffi::AnyBuffer& source, const char* name, int64_t core_rank) {
  const auto shape = source.dimensions();
  if (static_cast<int64_t>(shape.size()) < core_rank) {
    throw std::invalid_argument(name + (" needs at least " + std::to_string(core_rank) + " axes"));
  }
  const int64_t* const core = shape.end() - core_rank;
  return {name,
          source.untyped_data(),
          source.element_type(),
          {shape.begin(), core},
          {core, shape.end()}};
}

}  // namespace

void Buffer::reject(const std::string& fault) const {
  throw std::invalid_argument(name + (" " + fault));
}

Elements Buffer::floats() const {
  if (type == ffi::DataType::F32) return {data, DType::kFloat32};
  if (type == ffi::DataType::F16) return {data, DType::kFloat16};
  if (type == ffi::DataType::BF16) return {data, DType::kBFloat16};
  reject("must be float32, float16 or bfloat16");
}

Elements Buffer::pixels() const {
  if (type == ffi::DataType::U8) return {data, DType::kUInt8};
  if (type == ffi::DataType::U16) return {data, DType::kUInt16};
  if (type == ffi::DataType::S16) return {data, DType::kInt16};
  return floats();
}

Elements Buffer::labels() const {
  if (type == ffi::DataType::PRED || type == ffi::DataType::S8) return {data, DType::kUInt8};
  if (type == ffi::DataType::S32 || type == ffi::DataType::U32) return {data, DType::kFloat32};
  return pixels();
}

void Buffer::require_core(ShapeView expected) const {
  if (!(core == expected)) reject("ends in " + to_text(core) + " instead of " + to_text(expected));
}

BatchMap Buffer::within(ShapeView whole_batch) const {
  bool divides = batch.size() == whole_batch.size();
  for (size_t axis = 0; divides && axis < batch.size(); ++axis) {
    divides = whole_batch[axis] == 0 || (batch[axis] > 0 && whole_batch[axis] % batch[axis] == 0);
  }
  if (!divides) {
    reject("has the batch " + to_text(batch) + ", which does not divide " + to_text(whole_batch));
  }
  return BatchMap(whole_batch, batch);
}

Counts Buffer::counts(int64_t total, ShapeView whole_batch) const {
  return {total, core[0], as<int32_t>(ffi::DataType::S32), within(whole_batch)};
}

Shape whole_batch(std::initializer_list<const Buffer*> buffers) {
  Shape whole = (*buffers.begin())->batch.copy();
  for (const Buffer* buffer : buffers) {
    if (buffer->batch.size() != whole.size()) buffer->reject("has the wrong number of batch axes");
    for (size_t axis = 0; axis < whole.size(); ++axis) {
      const int64_t size = buffer->batch[axis];
      whole[axis] = size == 0 || whole[axis] == 0 ? 0 : most(size, whole[axis]);
    }
  }
  return whole;
}

void Arguments::require_counts(size_t operands, size_t results) const {
  if (operands_.size() != operands || results_.size() != results) {
    throw std::invalid_argument("the call must have " + std::to_string(operands) +
                                " operands and " + std::to_string(results) + " results");
  }
}

Buffer Arguments::operand(size_t index, const char* name, int64_t core_rank) const {
  auto buffer = operands_.get<ffi::AnyBuffer>(index);
  require(buffer.has_value(), "an operand is missing");
  return split_axes(*buffer, name, core_rank);
}

Buffer Arguments::result(size_t index, const char* name, int64_t core_rank) const {
  auto buffer = results_.get<ffi::AnyBuffer>(index);
  require(buffer.has_value(), "a result is missing");
  return split_axes(**buffer, name, core_rank);
}

int Arguments::choice(std::string_view name,
                      std::initializer_list<std::string_view> options) const {
  const auto value = attribute<std::string_view>(name);
  for (const auto* option = options.begin(); option != options.end(); ++option) {
    if (*option == value) return static_cast<int>(option - options.begin());
  }
  throw std::invalid_argument("attribute " + std::string(name) + " has the unknown value \"" +
                              std::string(value) + "\"; a newer jax-cann may know it");
}

}  // namespace jax_cann
