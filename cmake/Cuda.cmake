# Decides whether the CUDA back end is built, and sets WARPFOLD_HAS_CUDA.

set(WARPFOLD_HAS_CUDA OFF)
if(WARPFOLD_CUDA STREQUAL "AUTO")
  include(CheckLanguage)
  check_language(CUDA)
  if(CMAKE_CUDA_COMPILER)
    set(WARPFOLD_HAS_CUDA ON)
  else()
    # Look again next time, in case the toolkit has been installed since.
    unset(CMAKE_CUDA_COMPILER CACHE)
  endif()
elseif(WARPFOLD_CUDA)
  set(WARPFOLD_HAS_CUDA ON)
endif()

if(NOT WARPFOLD_HAS_CUDA)
  message(STATUS "Warpfold: no nvcc, or WARPFOLD_CUDA is OFF; building the CPU back end only")
  return()
endif()

# One architecture keeps the build short: that of this machine's GPU, or else the H100's.
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
                  OUTPUT_VARIABLE capability ERROR_QUIET)
  set(architecture 90)
  if(capability MATCHES "^([0-9]+)\\.([0-9])")
    set(architecture ${CMAKE_MATCH_1}${CMAKE_MATCH_2})
  endif()
  set(CMAKE_CUDA_ARCHITECTURES ${architecture} CACHE STRING "GPU architectures to compile for")
endif()

# Linked statically, the runtime lets the same binary start on a host with no driver.
set(CMAKE_CUDA_RUNTIME_LIBRARY Static)
enable_language(CUDA)
find_package(CUDAToolkit 12.0 REQUIRED)
# CMake learned nvcc's flag for C++20 only in 3.25.2.
set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
set(CMAKE_CUDA_STANDARD 20)
string(APPEND CMAKE_CUDA_FLAGS " --expt-relaxed-constexpr")
message(STATUS "Warpfold: building the CUDA back end for ${CMAKE_CUDA_ARCHITECTURES}")
