add_library(warpfold_test_parts STATIC parts.cc specimens.cc)
warpfold_target(warpfold_test_parts)
target_link_libraries(warpfold_test_parts PUBLIC absl::strings warpfold_partial)

warpfold_test(partial_test
  SOURCES golden_test.cc merging_test.cc refusals_test.cc
  LIBRARIES warpfold_test_backends warpfold_test_oracle warpfold_test_parts)
set_source_files_properties(golden_test.cc PROPERTIES
  COMPILE_DEFINITIONS WARPFOLD_VERSION1_FILE="${CMAKE_CURRENT_SOURCE_DIR}/version1.txt")
