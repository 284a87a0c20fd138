# Warpfold's choice of compilers and flags, with nothing to build.
cmake_minimum_required(VERSION 3.25)
project(toolchain LANGUAGES CXX)
option(WARPFOLD_BUILD_COMPUTE "" ON)
add_compile_options(${PARENT_OPTIONS})
include(../../../cmake/Toolchain.cmake)
include(../../../cmake/Cuda.cmake)
message(STATUS "Has CUDA: ${WARPFOLD_HAS_CUDA}")
