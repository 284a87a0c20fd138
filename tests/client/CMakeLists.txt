# The cases are compiled in, so that the tests also run from a bundle.
foreach(name cases text)
  file(READ ${name}.json cases)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${name}.json)
  file(CONFIGURE OUTPUT ${name}.inc CONTENT "R\"json(@cases@)json\"\n" @ONLY)
endforeach()

add_library(warpfold_test_files STATIC checkpoint_files.cc files.cc zip_file.cc)
warpfold_target(warpfold_test_files)

add_library(warpfold_fake_server STATIC fake_server.cc)
warpfold_target(warpfold_fake_server)
target_link_libraries(warpfold_fake_server
  PUBLIC absl::status
  PRIVATE warpfold_proto)

warpfold_test(client_test
  SOURCES src/client_test.cc src/faults_test.cc src/float_mode_test.cc src/groups_test.cc
          src/queries_test.cc src/resident_test.cc src/stripes_test.cc
          src/result_dtype_test.cc src/broadcast_test.cc src/tables_test.cc src/metadata_test.cc
  LIBRARIES warpfold_client warpfold_fake_server warpfold_test_files warpfold_test_server
            warpfold_proto absl::synchronization)

# Joins the C++ blocks of a page into NAME.inc, with a test's server for every address.
function(warpfold_extract_examples page)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${page})
  file(READ ${page} text)
  set(code "")
  while(text MATCHES "```cpp\n([^`]*)```(.*)")
    string(APPEND code "${CMAKE_MATCH_1}")
    set(text "${CMAKE_MATCH_2}")
  endwhile()
  string(REGEX REPLACE "\"[a-z0-9.]+:50051\"" "server.address()" code "${code}")
  cmake_path(GET page STEM name)
  file(CONFIGURE OUTPUT ${name}.inc CONTENT "@code@" @ONLY)
endfunction()

# The image is built without the manual.
if(EXISTS ${PROJECT_SOURCE_DIR}/docs/cpp.md)
  warpfold_extract_examples(${PROJECT_SOURCE_DIR}/README.md)
  warpfold_extract_examples(${PROJECT_SOURCE_DIR}/docs/cpp.md)
  target_sources(client_test PRIVATE src/manual_test.cc)
  target_include_directories(client_test PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
endif()

add_subdirectory(formats)

warpfold_test(cli_test
  SOURCES cli/cases_test.cc cli/cli_test.cc cli/describe_compare_test.cc cli/files_test.cc
          cli/manners_test.cc cli/nulls_test.cc cli/output_test.cc cli/resident_arrays_test.cc
          cli/security_test.cc cli/shell.cc cli/tables_test.cc cli/text_cases_test.cc
          cli/result_dtype_test.cc cli/broadcast_test.cc cli/gate_test.cc cli/query_test.cc
  LIBRARIES warpfold_commands warpfold_fake_server warpfold_test_files warpfold_test_server
            warpfold_test_certificates nlohmann_json::nlohmann_json)
target_include_directories(cli_test PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
add_dependencies(cli_test warpfold warpfold-server)
if(WARPFOLD_EXAMPLES)
  target_compile_definitions(cli_test PRIVATE WARPFOLD_EXAMPLES)
  add_dependencies(cli_test assembly quickstart)
endif()

# The tests' own code needs no speed, and it builds sooner unoptimized.
foreach(target client_test cli_test)
  target_compile_options(${target} PRIVATE -O0)
endforeach()
