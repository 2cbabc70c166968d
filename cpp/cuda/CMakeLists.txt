# The CUDA kernels, as a library of their own beside the extension. It holds CUDA's runtime, which
# opens the driver only at the first launch.
set(JAX_CANN_CUDA AUTO CACHE STRING "Build the CUDA kernels: ON, OFF, or AUTO if nvcc works")
set(JAX_CANN_CUDA_ARCHITECTURES "80 90" CACHE STRING "From 80 up. The newest also gets PTX")

string(TOUPPER "${JAX_CANN_CUDA}" wanted)
if(NOT wanted STREQUAL AUTO AND NOT JAX_CANN_CUDA)
  return()
endif()

string(REGEX MATCHALL "[0-9]+" architectures "${JAX_CANN_CUDA_ARCHITECTURES}")
list(SORT architectures COMPARE NATURAL)
if(NOT architectures OR architectures MATCHES "^[0-7]?[0-9](;|$)")
  message(FATAL_ERROR "JAX_CANN_CUDA_ARCHITECTURES must list numbers from 80 up, as in \"80 90\".")
endif()
list(GET architectures -1 newest)
list(TRANSFORM architectures APPEND -real OUTPUT_VARIABLE CMAKE_CUDA_ARCHITECTURES)
list(APPEND CMAKE_CUDA_ARCHITECTURES ${newest}-virtual)

# A folder that was configured before nvcc was installed must look again.
if(NOT CMAKE_CUDA_COMPILER)
  unset(CMAKE_CUDA_COMPILER CACHE)
  check_language(CUDA)
endif()
if(CMAKE_CUDA_COMPILER)
  enable_language(CUDA)
endif()
if(NOT CMAKE_CUDA_COMPILER_ID STREQUAL NVIDIA OR CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 12.1)
  set(missing "Found no nvcc 12.1 or newer that works with this C++ compiler")
  if(NOT wanted STREQUAL AUTO)
    message(FATAL_ERROR "${missing}. Put one on the PATH or in CUDACXX, or drop JAX_CANN_CUDA=ON.")
  endif()
  message(STATUS "${missing}: jax-cann gets no CUDA kernels.")
  return()
endif()

set(cpp "${PROJECT_SOURCE_DIR}/cpp")
file(GLOB cuda_sources CONFIGURE_DEPENDS "${cpp}/ops/*/cuda/*.cu" *.cc)
add_library(jax_cann_cuda MODULE ${cuda_sources} "${cpp}/ffi/arguments.cc" "${cpp}/base/batch.cc")
set_target_properties(jax_cann_cuda PROPERTIES
  CXX_VISIBILITY_PRESET hidden CUDA_VISIBILITY_PRESET hidden CUDA_RUNTIME_LIBRARY Static)
target_compile_features(jax_cann_cuda PRIVATE cxx_std_17 cuda_std_17)
target_include_directories(jax_cann_cuda PRIVATE "${cpp}")
# Not for nvcc: pip moves this folder for each build, which would build every kernel again.
target_compile_options(jax_cann_cuda PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:-isystem${jaxlib_folder}/include>")
list(JOIN architectures " " architectures)
set_source_files_properties(binding.cc PROPERTIES COMPILE_DEFINITIONS
  "JAX_CANN_CUDA_TOOLKIT=\"${CMAKE_CUDA_COMPILER_VERSION}\";JAX_CANN_CUDA_ARCHITECTURES=\"${architectures}\"")

# As on the CPU, every fused multiply-add is written out, and denormals count as zero.
set(nvcc_flags --fmad=false --ftz=true --expt-relaxed-constexpr -Xcompiler=-Wall,-Wextra
    -Xptxas=--warn-on-spills,--warn-on-local-memory-usage)
set(host_flags -Os -Wall -Wextra)
if(JAX_CANN_WERROR)
  list(APPEND nvcc_flags --Werror=all-warnings -Xcompiler=-Werror)
  list(APPEND host_flags -Werror)
endif()
target_compile_options(jax_cann_cuda PRIVATE
  "$<$<COMPILE_LANGUAGE:CUDA>:${nvcc_flags}>" "$<$<COMPILE_LANGUAGE:CXX>:${host_flags}>")
# JAX's plugin loads a CUDA runtime too, and the two must not share symbols.
target_link_options(jax_cann_cuda PRIVATE LINKER:--exclude-libs,ALL)
install(TARGETS jax_cann_cuda LIBRARY DESTINATION jax_cann)
