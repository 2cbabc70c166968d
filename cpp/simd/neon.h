// scalar.h says what each function does.
#pragma once

#include <arm_neon.h>

#include "simd/quad_lanes.h"
#include "simd/types.h"

namespace jax_cann::JAX_CANN_ISA {

JAX_CANN_INLINE Floats mul_add(Floats a, Floats b, Floats c) { return vfmaq_f32(c, a, b); }
JAX_CANN_INLINE Floats round(Floats a) { return vrndnq_f32(a); }
JAX_CANN_INLINE Ints round_to_index(Floats a) { return vcvtnq_s32_f32(a) | (a != a); }
JAX_CANN_INLINE Floats floor(Floats a) { return vrndmq_f32(a); }
JAX_CANN_INLINE uint32_t sign_bits(Ints a) { return vaddvq_s32((a >> 31) & Ints{1, 2, 4, 8}); }

JAX_CANN_INLINE Floats select_negative(Floats sign, Floats a, Floats b) {
  return bits_as<Ints>(sign) < 0 ? a : b;
}

JAX_CANN_INLINE Floats permute(Floats a, Ints lanes) {
  const uint8x16_t bytes = bits_as<uint8x16_t>(lanes * 0x04040404 + 0x03020100);
  return bits_as<Floats>(vqtbl1q_u8(bits_as<uint8x16_t>(a), bytes));
}

JAX_CANN_INLINE Floats in_register(Floats a) { return a; }

// Arm cores notice a stream of whole lines by themselves.
JAX_CANN_INLINE void stream_bits(void* destination, Floats a) { write_as(destination, a); }
JAX_CANN_INLINE void stream_bits(void* destination, Shorts a) { write_as(destination, a); }

JAX_CANN_INLINE Longs multiply_low(Longs a, uint32_t b) { return vmull_n_u32(vmovn_u64(a), b); }

JAX_CANN_INLINE Words widen(Shorts a) { return vmovl_u16(a); }
JAX_CANN_INLINE Shorts narrow(Words a) { return vmovn_u32(a); }
JAX_CANN_INLINE Words widen(Bytes a) {
  return vmovl_u16(vget_low_u16(vmovl_u8(vcreate_u8(bits_as<uint32_t>(a)))));
}
JAX_CANN_INLINE Bytes narrow_to_bytes(Words a) {
  const uint8x8_t twice = vmovn_u16(vcombine_u16(narrow(a), narrow(a)));
  return read_as<Bytes>(&twice);
}
JAX_CANN_INLINE Floats from_bfloat16(Shorts a) { return bits_as<Floats>(widen(a) << 16); }
JAX_CANN_INLINE Floats from_float16(Shorts a) { return vcvt_f32_f16(vreinterpret_f16_u16(a)); }
JAX_CANN_INLINE Shorts to_float16(Floats a) { return vreinterpret_u16_f16(vcvt_f16_f32(a)); }

}  // namespace jax_cann::JAX_CANN_ISA
