// One custom call's arguments, checked. A saved program reaches a handler without our Python, so
// nothing about them is taken on trust.
#pragma once

#include <initializer_list>
#include <new>
#include <stdexcept>
#include <string>
#include <string_view>

#include "base/batch.h"
#include "base/clouds.h"
#include "base/dtype.h"
#include "xla/ffi/api/ffi.h"

namespace jax_cann {

// Fails the call with `message` as an XLA error.
inline void require(bool condition, const char* message) {
  if (!condition) throw std::invalid_argument(message);
}

// A dense, row-major operand or result: batch axes, then the operator's own.
struct Buffer {
  const char* name;
  void* data;
  xla::ffi::DataType type;
  ShapeView batch;
  ShapeView core;

  bool empty() const { return product(batch) == 0 || product(core) == 0; }
  // These throw unless the buffer is of that type or shape.
  Elements floats() const;
  Elements pixels() const;
  float* float32s() const { return as<float>(xla::ffi::DataType::F32); }
  int32_t* int32s() const { return as<int32_t>(xla::ffi::DataType::S32); }
  // For a kernel that only moves them: as a type of the same size.
  Elements labels() const;
  template <class T>
  T* as(xla::ffi::DataType expected) const {
    if (type != expected) reject("has the wrong dtype");
    return static_cast<T*>(data);
  }
  void require_core(ShapeView expected) const;
  void require_core(std::initializer_list<int64_t> expected) const {
    require_core(ShapeView(expected.begin(), expected.end()));
  }
  BatchMap within(ShapeView whole_batch) const;
  // A vector of counts, of `total` items.
  Counts counts(int64_t total, ShapeView whole_batch) const;

  [[noreturn]] void reject(const std::string& fault) const;
};

// The batch that all of `buffers` broadcast to.
Shape whole_batch(std::initializer_list<const Buffer*> buffers);

// Reads shapes and addresses, never the buffers, which may be on a GPU.
class Arguments {
 public:
  Arguments(xla::ffi::RemainingArgs operands, xla::ffi::RemainingRets results,
            xla::ffi::Dictionary attributes)
      : operands_(operands), results_(results), attributes_(attributes) {}

  void require_counts(size_t operands, size_t results) const;
  Buffer operand(size_t index, const char* name, int64_t core_rank) const;
  Buffer result(size_t index, const char* name, int64_t core_rank) const;

  template <class T>
  T attribute(std::string_view name) const {
    auto value = attributes_.get<T>(name);
    if (!value.has_value()) {
      throw std::invalid_argument("attribute " + std::string(name) + " is missing or mistyped");
    }
    return *value;
  }
  // The place in `options` of a string attribute.
  int choice(std::string_view name, std::initializer_list<std::string_view> options) const;

 private:
  xla::ffi::RemainingArgs operands_;
  xla::ffi::RemainingRets results_;
  xla::ffi::Dictionary attributes_;
};

// No exception may reach XLA.
template <class Body>
xla::ffi::Error reporting_errors(const Body& body) {
  using xla::ffi::Error;
  try {
    body();
    return Error::Success();
  } catch (const std::bad_alloc&) {
    return Error(xla::ffi::ErrorCode::kResourceExhausted,
                 "jax-cann: out of memory for a kernel's scratch space");
  } catch (const std::invalid_argument& error) {
    return Error::InvalidArgument(std::string("jax-cann: ") + error.what());
  } catch (const std::exception& error) {
    return Error::Internal(std::string("jax-cann: ") + error.what());
  }
}

}  // namespace jax_cann
