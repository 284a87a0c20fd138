find_package(GTest CONFIG REQUIRED)
include(GoogleTest)

# warpfold_test(NAME SOURCES ... LIBRARIES ...) builds bin/NAME and registers its tests with CTest.
function(warpfold_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  add_executable(${name} ${arg_SOURCES})
  warpfold_target(${name})
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES} GTest::gmock GTest::gtest_main)
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES PROPERTIES TIMEOUT 900)
endfunction()

add_subdirectory(support)
add_subdirectory(kernels)
add_subdirectory(server)
add_subdirectory(client)
add_subdirectory(examples)
add_subdirectory(fuzz)
add_subdirectory(soak)
add_subdirectory(toolchain)
# A sanitized library cannot be linked by an ordinary project.
if(WARPFOLD_INSTALL AND NOT CMAKE_CXX_FLAGS MATCHES -fsanitize)
  add_subdirectory(install)
endif()
