cmake_minimum_required(VERSION 3.20)
project(check_kernels LANGUAGES CXX)

set(SANITIZE "" CACHE STRING "The value of -fsanitize")
set(JAX_CANN_WERROR ON CACHE BOOL "")
if(SANITIZE)
  # Optimising instrumented code takes several times longer than running it.
  if(SANITIZE MATCHES address)
    set(JAX_CANN_OPTIMIZE -O0 CACHE STRING "")
    add_compile_options($<$<CXX_COMPILER_ID:GNU>:--param=asan-instrumentation-with-call-threshold=0>)
  else()
    set(JAX_CANN_OPTIMIZE -Og CACHE STRING "")
  endif()
  add_compile_options(-fsanitize=${SANITIZE} -fno-sanitize-recover=all -g1)
  add_link_options(-fsanitize=${SANITIZE})
  add_compile_definitions(JAX_CANN_SANITIZE)
  # Building is most of the time. Skip AVX-512 where it cannot run.
  include(CheckCXXSourceRuns)
  check_cxx_source_runs("int main() { return !__builtin_cpu_supports(\"avx512bw\"); }" HAS_AVX512)
  if(NOT HAS_AVX512)
    set(JAX_CANN_WITHOUT_AVX512 ON)
  endif()
  # All sets split their work by the same code, and so share their races.
  if(SANITIZE STREQUAL thread)
    set(JAX_CANN_SCALAR_ONLY ON)
  endif()
endif()
if(SANITIZE MATCHES undefined)
  add_compile_options(-fsanitize=float-cast-overflow -fno-sanitize=null,alignment,object-size)
endif()
include_directories(.)
add_subdirectory(../../cpp kernels)

# The CUDA kernels, built for the host on gpu_on_host.h.
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
file(GLOB cuda_kernels CONFIGURE_DEPENDS ../../cpp/ops/*/cuda/*.cu)
set_source_files_properties(${cuda_kernels} PROPERTIES LANGUAGE CXX)
add_library(cuda_kernels OBJECT ${cuda_kernels})
target_link_libraries(cuda_kernels PUBLIC jax_cann_options)

# Making the inputs and the expected results would otherwise be most of the running time.
file(GLOB unchecked CONFIGURE_DEPENDS cases*.cc reference*.cc)
set_source_files_properties(${unchecked} PROPERTIES COMPILE_OPTIONS "-O1;-fno-sanitize=all")

add_executable(check_kernels main.cc streaming_trials.cc ${unchecked} ${JAX_CANN_OBJECTS})
target_link_libraries(check_kernels PRIVATE cuda_kernels)

if(JAXLIB_INCLUDE)
  add_library(cuda_on_host MODULE EXCLUDE_FROM_ALL binding_on_host.cc
    ../../cpp/cuda/handlers.cc ../../cpp/ffi/arguments.cc $<TARGET_OBJECTS:jax_cann_base>)
  target_include_directories(cuda_on_host SYSTEM PRIVATE "${JAXLIB_INCLUDE}")
  target_link_libraries(cuda_on_host PRIVATE cuda_kernels)
endif()
