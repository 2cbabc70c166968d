cmake_minimum_required(VERSION 3.20)
project(jax_cann LANGUAGES NONE)

# Without a usable compiler the package still installs, and explains itself when it is used.
# A compiler that fails on our sources fails the install.
include(CheckLanguage)
check_language(CXX)
if(CMAKE_CXX_COMPILER)
  enable_language(CXX)
endif()
if(NOT CMAKE_CXX_COMPILER_ID MATCHES "GNU|Clang" OR MSVC)
  message(WARNING "Found neither GCC nor Clang: jax-cann gets its pure-JAX lowering only.")
  return()
endif()

add_subdirectory(cpp)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
execute_process(
  COMMAND "${Python_EXECUTABLE}" -c
          "import jaxlib.version as v, os; print(v.__version__, os.path.dirname(v.__file__), sep=';', end='')"
  OUTPUT_VARIABLE jaxlib COMMAND_ERROR_IS_FATAL ANY)
list(GET jaxlib 0 jaxlib_version)
list(GET jaxlib 1 jaxlib_folder)

file(GLOB handler_sources CONFIGURE_DEPENDS cpp/ffi/*.cc cpp/ops/*/handler.cc)
pybind11_add_module(_native NO_EXTRAS cpp/module.cc ${handler_sources} ${JAX_CANN_OBJECTS})
target_link_libraries(_native PRIVATE jax_cann_options)
# XLA's headers are most of a handler's build, and pybind11's run only on import.
set_source_files_properties(${handler_sources} PROPERTIES UNITY_GROUP handlers)
set_target_properties(_native PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
set_source_files_properties(cpp/module.cc PROPERTIES COMPILE_OPTIONS -O1)
target_include_directories(_native SYSTEM PRIVATE "${jaxlib_folder}/include")
target_compile_definitions(_native PRIVATE JAX_CANN_JAXLIB_VERSION="${jaxlib_version}")
install(TARGETS _native LIBRARY DESTINATION jax_cann)

# In a folder of its own, since each pip build clears the objects of this one.
add_subdirectory(cpp/cuda)
