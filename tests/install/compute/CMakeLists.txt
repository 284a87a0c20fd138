# A project that links only warpfold::compute: from the repository at WARPFOLD_URL if that is set,
# and otherwise from an installed package.
cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES CXX)

if(WARPFOLD_URL)
  set(WARPFOLD_BUILD_COMPUTE ON)
  set(WARPFOLD_BUILD_CLIENT OFF)
  include(FetchContent)
  FetchContent_Declare(warpfold GIT_REPOSITORY ${WARPFOLD_URL} GIT_TAG main)
  FetchContent_MakeAvailable(warpfold)
else()
  find_package(warpfold REQUIRED COMPONENTS compute)
endif()

add_executable(sum sum.cc)
target_link_libraries(sum PRIVATE warpfold::compute)

# The library also goes into shared ones, such as Python's extensions.
add_library(plugin SHARED sum.cc)
target_link_libraries(plugin PRIVATE warpfold::compute)
