add_library(warpfold_client STATIC
  src/address.cc
  src/client.cc
  src/connection.cc
  src/metadata.cc
  src/methods/batch.cc
  src/methods/methods.cc
  src/methods/resident_arrays.cc
  src/methods/stripes.cc
  src/methods/tables.cc
  src/request.cc
  src/requests/inputs.cc
  src/requests/outline.cc
  src/requests/row_range.cc
  src/result.cc
  src/runtime/call.cc
  src/runtime/event_loop.cc
  src/security.cc
  src/wire/chunker.cc
  src/wire/decoding.cc
  src/wire/encoding.cc
  src/wire/result_joiner.cc)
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

if(NOT WARPFOLD_BUILD_CLI AND NOT WARPFOLD_BUILD_SERVER)
  return()
endif()

# The file readers and writers. They are not part of the public API. The server preloads with them.
add_library(warpfold_formats STATIC
  formats/array_file.cc
  formats/arrays/catalog_reader.cc
  formats/arrays/file_source.cc
  formats/arrays/npy.cc
  formats/arrays/npz.cc
  formats/arrays/safetensors.cc
  formats/arrays/transpose.cc
  formats/arrays/writers.cc
  formats/checkpoints/dequantize.cc
  formats/checkpoints/model_folder.cc
  formats/checkpoints/pickle.cc
  formats/checkpoints/quantized.cc
  formats/checkpoints/shards.cc
  formats/checkpoints/torch_archive.cc
  formats/checkpoints/torch_tensors.cc
  formats/elements.cc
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
  formats/refusals.cc
  formats/tables/arrow_cells.cc
  formats/tables/arrow_stream.cc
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
  PRIVATE absl::strings absl::time FastFloat::fast_float fmt::fmt nlohmann_json::nlohmann_json
          PkgConfig::UTF8PROC PkgConfig::ZIP warpfold_arrow)

if(NOT WARPFOLD_BUILD_CLI)
  return()
endif()

add_library(warpfold_commands STATIC
  cli/commands/array_report.cc
  cli/commands/broadcast.cc
  cli/commands/commands.cc
  cli/commands/compare.cc
  cli/commands/comparison.cc
  cli/commands/completion.cc
  cli/commands/describe.cc
  cli/commands/pairing.cc
  cli/commands/prefixes.cc
  cli/commands/reduce.cc
  cli/commands/resident_arrays.cc
  cli/commands/server_info.cc
  cli/commands/tables.cc
  cli/commands/tolerance.cc
  cli/credentials.cc
  cli/flags.cc
  cli/input_array.cc
  cli/named_operations.cc
  cli/output/aligned_table.cc
  cli/output/answer.cc
  cli/output/formatting.cc
  cli/output/json.cc
  cli/output/plot.cc
  cli/output/progress.cc
  cli/output/result_file.cc
  cli/output/terminal.cc
  cli/private_server.cc
  cli/query_text.cc
  cli/row_mask.cc
  cli/session.cc
  cli/sieve.cc
  cli/threads.cc)
warpfold_target(warpfold_commands)
target_link_libraries(warpfold_commands
  PUBLIC warpfold_formats fmt::fmt nlohmann_json::nlohmann_json
  PRIVATE absl::strings)
# The server does nearly all the work, so this need only keep up with reading and printing.
target_compile_options(warpfold_commands PRIVATE $<$<CONFIG:Release>:-O1>)

add_executable(warpfold cli/main.cc)
warpfold_target(warpfold)
target_compile_definitions(warpfold PRIVATE WARPFOLD_VERSION="${PROJECT_VERSION}")
target_link_libraries(warpfold PRIVATE warpfold_commands CLI11::CLI11)
# Reading the arguments needs no speed, and CLI11 builds far sooner unoptimized.
target_compile_options(warpfold PRIVATE -O0)
