// Building a vector from scattered pieces, for the instruction sets with four lanes.
// `at(i)` is the address of piece i, which need not be aligned.
#pragma once

#include "simd/types.h"

namespace jax_cann::JAX_CANN_ISA {

// Pieces of 4 bytes.
template <class At>
JAX_CANN_INLINE Floats join_words(At at) {
  return bits_as<Floats>(Words{read_as<uint32_t>(at(0)), read_as<uint32_t>(at(1)),
                               read_as<uint32_t>(at(2)), read_as<uint32_t>(at(3))});
}

// Pieces of 8 bytes.
template <class At>
JAX_CANN_INLINE Floats join_pairs(At at) {
  return bits_as<Floats>(Vector<uint64_t, 2>{read_as<uint64_t>(at(0)), read_as<uint64_t>(at(1))});
}

// Pieces of 16 bytes.
template <class At>
JAX_CANN_INLINE Floats join_quads(At at) {
  return read_as<Floats>(at(0));
}

template <class At>
JAX_CANN_INLINE void split_quads(Floats a, At at) {
  write_as(at(0), a);
}

}  // namespace jax_cann::JAX_CANN_ISA
