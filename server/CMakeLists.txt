add_library(warpfold_engine STATIC
  engine/engine.cc engine/memory.cc engine/scheduling/scheduler.cc
  engine/calls/array_jobs.cc engine/calls/batch_job.cc engine/calls/delivery.cc
  engine/calls/driver.cc engine/calls/fanout.cc engine/calls/grouped_job.cc
  engine/calls/item_slicer.cc engine/calls/merge_job.cc engine/calls/prefetcher.cc
  engine/calls/reduce_job.cc engine/calls/serial_job.cc
  engine/inputs/broadcast.cc engine/inputs/checked_request.cc engine/inputs/files.cc
  engine/inputs/input_cursor.cc engine/inputs/inputs.cc engine/inputs/null_filter.cc
  engine/inputs/offsets.cc engine/inputs/shape.cc
  engine/store/array_store.cc engine/store/resident_array.cc engine/store/uploads.cc)
warpfold_target(warpfold_engine)
target_link_libraries(warpfold_engine
  PUBLIC warpfold_core warpfold_partial absl::inlined_vector absl::statusor Threads::Threads
  PRIVATE absl::strings fmt::fmt)

add_library(warpfold_engine_tables STATIC
  engine/store/dictionary.cc engine/tables/arrow_columns.cc engine/tables/arrow_input.cc
  engine/tables/arrow_output.cc engine/tables/bound_query.cc engine/tables/builder.cc
  engine/tables/literals.cc engine/tables/query_run.cc engine/tables/table_jobs.cc)
warpfold_target(warpfold_engine_tables)
target_link_libraries(warpfold_engine_tables
  PUBLIC warpfold_engine
  PRIVATE warpfold_arrow warpfold_exact_math warpfold_table absl::flat_hash_map absl::strings
          absl::time fmt::fmt)

add_library(warpfold_tuning STATIC heap.cc rpc/tuning.cc)
warpfold_target(warpfold_tuning)
target_link_libraries(warpfold_tuning PRIVATE warpfold_types gRPC::grpc gRPC::grpc++ absl::synchronization)
if(TARGET PkgConfig::TCMALLOC)
  target_compile_definitions(warpfold_tuning PRIVATE WARPFOLD_TCMALLOC)
  target_link_libraries(warpfold_tuning PRIVATE PkgConfig::TCMALLOC)
endif()

add_library(warpfold_rpc STATIC
  log.cc rpc/access_log.cc rpc/address.cc rpc/calls.cc rpc/certificates.cc rpc/codec.cc
  rpc/fields.cc rpc/metrics.cc rpc/metrics_port.cc
  rpc/protocols.cc rpc/raw_message.cc rpc/security.cc rpc/server.cc rpc/service.cc
  rpc/stream_call.cc rpc/table_codec.cc rpc/tokens.cc rpc/transport.cc rpc/wire.cc)
warpfold_target(warpfold_rpc)
target_compile_definitions(warpfold_rpc PRIVATE WARPFOLD_VERSION="${PROJECT_VERSION}")
target_link_libraries(warpfold_rpc
  PUBLIC warpfold_engine warpfold_engine_tables warpfold_tuning
  PRIVATE warpfold_proto warpfold_health_proto gRPC::grpc gRPC::grpc++_reflection absl::strings
          fmt::fmt httplib::httplib OpenSSL::Crypto prometheus-cpp::core spdlog::spdlog)
if(TARGET absl::log_sink_registry)
  target_compile_definitions(warpfold_rpc PRIVATE WARPFOLD_ABSEIL_LOG)
  target_link_libraries(warpfold_rpc
    PRIVATE absl::log_globals absl::log_initialize absl::log_sink absl::log_sink_registry)
endif()

add_library(warpfold_program STATIC flags.cc lifetime.cc preload.cc program.cc security_files.cc)
warpfold_target(warpfold_program)
target_compile_definitions(warpfold_program PRIVATE WARPFOLD_VERSION="${PROJECT_VERSION}")
target_link_libraries(warpfold_program
  PUBLIC warpfold_rpc
  PRIVATE warpfold_formats CLI11::CLI11 absl::strings fmt::fmt)

add_executable(warpfold-server main.cc)
warpfold_target(warpfold-server)
target_link_libraries(warpfold-server PRIVATE warpfold_program warpfold_backends)
