# A project that uses Warpfold's library: from the repository at WARPFOLD_URL if that is set, and
# otherwise from an installed package.
cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES CXX)

if(WARPFOLD_URL)
  include(FetchContent)
  FetchContent_Declare(warpfold GIT_REPOSITORY ${WARPFOLD_URL} GIT_TAG main)
  FetchContent_MakeAvailable(warpfold)
else()
  # A project that was written for an older version takes any later one.
  find_package(warpfold 0.0.1 REQUIRED)
endif()

add_executable(quickstart quickstart.cc)
target_link_libraries(quickstart PRIVATE warpfold::client)

# The library also goes into shared ones, such as plugins.
add_library(plugin SHARED quickstart.cc)
target_link_libraries(plugin PRIVATE warpfold::client)
