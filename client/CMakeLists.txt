add_library(warpfold_client STATIC
  src/address.cc
  src/arrays.cc
  src/batch.cc
  src/call.cc
  src/chunker.cc
  src/client.cc
  src/connection.cc
  src/grouping.cc
  src/inputs.cc
  src/joiner.cc
  src/methods.cc
  src/replies.cc
  src/request.cc
  src/result.cc
  src/rows.cc
  src/scheduler.cc
  src/security.cc
  src/stripes.cc
  src/wire.cc)
add_library(warpfold::client ALIAS warpfold_client)
warpfold_target(warpfold_client)
target_compile_features(warpfold_client PUBLIC cxx_std_20)
target_include_directories(warpfold_client
  PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_link_libraries(warpfold_client
  PUBLIC warpfold_types Threads::Threads
  PRIVATE warpfold_proto absl::inlined_vector absl::strings absl::synchronization fmt::fmt)
# So that it can go into a shared library.
set_target_properties(warpfold_client warpfold_proto PROPERTIES POSITION_INDEPENDENT_CODE ON)

if(NOT WARPFOLD_BUILD_CLI)
  return()
endif()

# The file readers and writers. They are not part of the public API.
add_library(warpfold_formats STATIC
  formats/array_file.cc
  formats/arrays/catalog_reader.cc
  formats/arrays/file_source.cc
  formats/arrays/npy.cc
  formats/arrays/npz.cc
  formats/arrays/safetensors.cc
  formats/arrays/shards.cc
  formats/arrays/transpose.cc
  formats/arrays/writers.cc
  formats/io/arrow_io.cc
  formats/io/content.cc
  formats/io/file.cc
  formats/io/output_file.cc
  formats/io/printing.cc
  formats/io/source.cc
  formats/io/spool.cc
  formats/io/unicode.cc
  formats/io/zip_archive.cc
  formats/reader.cc
  formats/tables/batches.cc
  formats/tables/keys.cc
  formats/tables/table_writer.cc
  formats/tables/typed_table.cc
  formats/text/body.cc
  formats/text/layout.cc
  formats/text/number.cc
  formats/text/rows.cc
  formats/text/table.cc)
warpfold_target(warpfold_formats)
target_link_libraries(warpfold_formats
  PUBLIC warpfold_client
  PRIVATE absl::strings FastFloat::fast_float fmt::fmt nlohmann_json::nlohmann_json
          PkgConfig::UTF8PROC PkgConfig::ZIP warpfold_arrow)

add_library(warpfold_commands STATIC
  cli/answer.cc
  cli/commands.cc
  cli/compare.cc
  cli/comparison.cc
  cli/completion.cc
  cli/credentials.cc
  cli/describe.cc
  cli/flags.cc
  cli/info.cc
  cli/json.cc
  cli/nulls.cc
  cli/operand.cc
  cli/operations.cc
  cli/pairing.cc
  cli/plot.cc
  cli/private_server.cc
  cli/progress.cc
  cli/reduce.cc
  cli/result_file.cc
  cli/session.cc
  cli/store.cc
  cli/survey.cc
  cli/table.cc
  cli/terminal.cc
  cli/text.cc)
warpfold_target(warpfold_commands)
target_link_libraries(warpfold_commands
  PUBLIC warpfold_formats fmt::fmt nlohmann_json::nlohmann_json
  PRIVATE absl::strings)
# The server does the work, so this need only keep up with printing.
target_compile_options(warpfold_commands PRIVATE $<$<CONFIG:Release>:-O1>)

add_executable(warpfold cli/main.cc)
warpfold_target(warpfold)
target_compile_definitions(warpfold PRIVATE WARPFOLD_VERSION="${PROJECT_VERSION}")
target_link_libraries(warpfold PRIVATE warpfold_commands CLI11::CLI11)
# Reading the arguments needs no speed, and CLI11 builds far sooner unoptimized.
target_compile_options(warpfold PRIVATE -O0)
