# Everything that knows nothing of XLA or Python. Defines JAX_CANN_OBJECTS and jax_cann_options.
option(JAX_CANN_WERROR "Treat warnings as errors" OFF)
set(JAX_CANN_OPTIMIZE -O2 CACHE STRING "The optimisation level")

set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
find_package(Threads REQUIRED)

set(cpp "${CMAKE_CURRENT_LIST_DIR}")
add_library(jax_cann_options INTERFACE)
target_include_directories(jax_cann_options INTERFACE "${cpp}")
target_link_libraries(jax_cann_options INTERFACE Threads::Threads)
target_compile_features(jax_cann_options INTERFACE cxx_std_17)
# A target may set its own JAX_CANN_OPTIMIZE.
set(own_level $<TARGET_PROPERTY:JAX_CANN_OPTIMIZE>)
# The kernels are vectorised and unrolled by hand, so -O3 only makes them larger.
# Every fused multiply-add is written out, which keeps rounding the same from compiler to compiler.
target_compile_options(jax_cann_options INTERFACE
  $<IF:$<BOOL:${own_level}>,${own_level},${JAX_CANN_OPTIMIZE}>
  -ffp-contract=off -Wall -Wextra $<$<BOOL:${JAX_CANN_WERROR}>:-Werror>)
# GCC 12's loop vectoriser can give two running sums the same step, as in Philox's key schedule.
target_compile_options(jax_cann_options INTERFACE $<$<CXX_COMPILER_ID:GNU>:-fno-tree-loop-vectorize>)

file(GLOB base_sources CONFIGURE_DEPENDS "${cpp}/base/*.cc" "${cpp}/simd/dispatch.cc")
# These choose among the instruction sets' kernels, and are built once.
file(GLOB dispatch_sources CONFIGURE_DEPENDS "${cpp}/ops/*/dispatch/*.cc" "${cpp}/ops/*/geometry/*.cc")
add_library(jax_cann_base OBJECT ${base_sources})
target_link_libraries(jax_cann_base PRIVATE jax_cann_options)
add_library(jax_cann_dispatch OBJECT ${dispatch_sources})
target_link_libraries(jax_cann_dispatch PRIVATE jax_cann_options)
set(JAX_CANN_OBJECTS $<TARGET_OBJECTS:jax_cann_base> $<TARGET_OBJECTS:jax_cann_dispatch>)

file(GLOB kernel_sources CONFIGURE_DEPENDS "${cpp}/simd/*.cc" "${cpp}/ops/*/*.cc")
list(FILTER kernel_sources EXCLUDE REGEX "/(handler|dispatch)\\.cc$")
# Reading the intrinsics' headers takes as long as building one of these, so they are one unit.
set_source_files_properties(${kernel_sources} PROPERTIES UNITY_GROUP small)
file(GLOB large_sources CONFIGURE_DEPENDS "${cpp}/ops/*/schedule/*.cc")

macro(add_instruction_set name lanes)
  add_library(jax_cann_${name} OBJECT ${large_sources} ${kernel_sources})
  set_target_properties(jax_cann_${name} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  target_link_libraries(jax_cann_${name} PRIVATE jax_cann_options)
  target_compile_options(jax_cann_${name} PRIVATE ${ARGN})
  target_compile_definitions(jax_cann_${name} PRIVATE
    JAX_CANN_ISA=${name} JAX_CANN_LANES=${lanes} JAX_CANN_ISA_HEADER="simd/${name}.h")
  list(APPEND JAX_CANN_OBJECTS $<TARGET_OBJECTS:jax_cann_${name}>)
endmacro()

# Narrowest first. The linker keeps the first copy of an inline function that several sets share,
# and that copy must run on every CPU that can reach it.
include(CheckCXXSymbolExists)
check_cxx_symbol_exists(__x86_64__ "" JAX_CANN_X86_64)
check_cxx_symbol_exists(__aarch64__ "" JAX_CANN_AARCH64)
add_instruction_set(scalar 4)
if((JAX_CANN_X86_64 OR JAX_CANN_AARCH64) AND JAX_CANN_OPTIMIZE STREQUAL -O2)
  # There it is the last resort, for x86 CPUs from before AVX2, and not worth a third of the build.
  target_compile_definitions(jax_cann_scalar PRIVATE JAX_CANN_BUILD_QUICKLY)
  set_target_properties(jax_cann_scalar PROPERTIES JAX_CANN_OPTIMIZE -O1)
endif()
if(JAX_CANN_SCALAR_ONLY)
  target_compile_definitions(jax_cann_options INTERFACE JAX_CANN_SCALAR_ONLY)
elseif(JAX_CANN_X86_64)
  set(avx2_flags -mavx2 -mfma -mf16c -mbmi)
  add_instruction_set(avx2 8 ${avx2_flags})
  if(JAX_CANN_EMULATE_AVX512)
    target_compile_definitions(jax_cann_base PRIVATE JAX_CANN_EMULATE_AVX512)
    add_instruction_set(avx512 16 ${avx2_flags} -Wno-psabi -DJAX_CANN_EMULATE_AVX512)
  elseif(JAX_CANN_WITHOUT_AVX512)
    target_compile_definitions(jax_cann_options INTERFACE JAX_CANN_WITHOUT_AVX512)
  else()
    add_instruction_set(avx512 16 ${avx2_flags} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
  endif()
elseif(JAX_CANN_AARCH64)
  add_instruction_set(neon 4)
endif()
set(JAX_CANN_OBJECTS ${JAX_CANN_OBJECTS} PARENT_SCOPE)
