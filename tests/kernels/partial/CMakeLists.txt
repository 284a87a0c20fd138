add_library(warpfold_test_parts STATIC parts.cc specimens.cc)
warpfold_target(warpfold_test_parts)
target_link_libraries(warpfold_test_parts PUBLIC absl::strings warpfold_partial)

warpfold_test(partial_test
  SOURCES golden_test.cc merging_test.cc refusals_test.cc
  LIBRARIES warpfold_test_backends warpfold_test_oracle warpfold_test_parts)

# The saved states are compiled in, so that the tests also run from a bundle.
file(READ version1.txt WARPFOLD_VERSION1)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS version1.txt)
file(CONFIGURE OUTPUT version1.inc CONTENT "R\"(@WARPFOLD_VERSION1@)\"\n" @ONLY)
target_include_directories(partial_test PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
