# Decides whether the CUDA back end is built, and sets WARPFOLD_HAS_CUDA.

# Sets `gpu` to the architecture of this machine's GPU, or to nothing.
function(warpfold_find_gpu)
  execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
                  OUTPUT_VARIABLE capability ERROR_QUIET)
  set(gpu "" PARENT_SCOPE)
  if(capability MATCHES "^([0-9]+)\\.([0-9])")
    set(gpu ${CMAKE_MATCH_1}${CMAKE_MATCH_2} PARENT_SCOPE)
  endif()
endfunction()

# A wheel may go to any machine. So `architecture` becomes a list: machine code for the usual GPUs
# that nvcc knows, each of which also serves its later minor versions, and PTX for later GPUs.
function(warpfold_wheel_architectures)
  execute_process(COMMAND ${CMAKE_CUDA_COMPILER} --list-gpu-arch OUTPUT_VARIABLE known)
  set(wanted 75 80 90 100 120)
  if(NOT architecture MATCHES "^(75|(8|9|10|12)[0-9])$")
    list(APPEND wanted ${architecture})
    list(SORT wanted COMPARE NATURAL)
  endif()
  set(chosen "")
  foreach(each IN LISTS wanted)
    if(known MATCHES "compute_${each}(\n|$)")
      list(APPEND chosen ${each})
    endif()
  endforeach()
  list(POP_BACK chosen last)
  list(TRANSFORM chosen APPEND -real)
  set(architecture ${chosen} ${last} PARENT_SCOPE)
endfunction()

# Sets `obstacle` to why nvcc cannot build the kernels, or to nothing. `architecture` is empty if the
# architectures are already settled.
function(warpfold_find_obstacle architecture)
  execute_process(COMMAND ${CMAKE_CUDA_COMPILER} --version OUTPUT_VARIABLE version ERROR_QUIET)
  execute_process(COMMAND ${CMAKE_CUDA_COMPILER} --list-gpu-arch OUTPUT_VARIABLE known ERROR_QUIET)
  string(REGEX MATCH "release ([0-9]+\\.[0-9]+)" version "${version}")
  set(version "${CMAKE_MATCH_1}")
  string(REGEX REPLACE "([0-9])$" ".\\1" capability "${architecture}")
  set(obstacle "")
  if(version AND version VERSION_LESS 12.0)
    set(obstacle "nvcc is version ${version}, and the kernels need 12.0 or later")
  elseif(architecture AND architecture LESS 70)
    set(obstacle "the GPU has compute capability ${capability}, and the kernels need 7.0 or later")
  elseif(architecture AND version AND NOT known MATCHES "compute_${architecture}(\n|$)")
    set(obstacle "nvcc ${version} cannot compile for the GPU's compute capability, ${capability}")
  endif()
  set(obstacle "${obstacle}" PARENT_SCOPE)
endfunction()

# The scripts hide CMake's status messages, and print the reason from the cache.
function(warpfold_report_no_cuda level reason)
  message(${level} "Warpfold is building the CPU back end only: ${reason}.")
  set(WARPFOLD_NO_CUDA_REASON "${reason}" CACHE INTERNAL "")
endfunction()

set(WARPFOLD_HAS_CUDA OFF)
if(NOT WARPFOLD_CUDA)
  warpfold_report_no_cuda(STATUS "WARPFOLD_CUDA is OFF")
  return()
endif()

# One architecture keeps the build short: that of the GPU, or with no GPU and no earlier run, the
# H100's. A cached value with the help text below is our own, and gives way to a GPU that appears
# later. CMake replaces that text when the user gives the variable.
set(our_choice "Warpfold chose")
set(architecture "")
if(NOT DEFINED ENV{CUDAARCHS})
  warpfold_find_gpu()
  get_property(help CACHE CMAKE_CUDA_ARCHITECTURES PROPERTY HELPSTRING)
  if(help STREQUAL "${our_choice} ${CMAKE_CUDA_ARCHITECTURES}")
    set(architecture ${gpu})
  elseif(DEFINED CMAKE_CUDA_ARCHITECTURES)
    set(architecture "")
  elseif(gpu)
    set(architecture ${gpu})
  elseif(WARPFOLD_QUICKSTART AND WARPFOLD_CUDA STREQUAL "AUTO" AND NOT CMAKE_CUDA_COMPILER)
    warpfold_report_no_cuda(STATUS
      "nvidia-smi shows no GPU. To build CUDA anyway, run scripts/quickstart -DWARPFOLD_CUDA=ON")
    return()
  else()
    set(architecture 90)
  endif()
endif()

include(CheckLanguage)
check_language(CUDA)
if(NOT CMAKE_CUDA_COMPILER)
  # Look again next time, in case the toolkit has been installed since.
  unset(CMAKE_CUDA_COMPILER)
  unset(CMAKE_CUDA_COMPILER CACHE)
  if(WARPFOLD_CUDA STREQUAL "AUTO")
    warpfold_report_no_cuda(STATUS "there is no working nvcc")
    return()
  endif()
endif()

if(CMAKE_CUDA_COMPILER)
  warpfold_find_obstacle("${architecture}")
  if(obstacle)
    # The next run may find another toolkit.
    unset(CMAKE_CUDA_COMPILER CACHE)
    if(NOT WARPFOLD_CUDA STREQUAL "AUTO")
      message(FATAL_ERROR "Warpfold cannot build the CUDA back end: ${obstacle}.")
    endif()
    warpfold_report_no_cuda(WARNING "${obstacle}")
    return()
  endif()
endif()
if(architecture AND SKBUILD AND WARPFOLD_BUILD_PYTHON)
  warpfold_wheel_architectures()
endif()
if(architecture)
  set(CMAKE_CUDA_ARCHITECTURES ${architecture} CACHE STRING "${our_choice} ${architecture}" FORCE)
endif()
set(WARPFOLD_HAS_CUDA ON)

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
