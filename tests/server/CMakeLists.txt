add_library(warpfold_test_certificates STATIC certificates.cc)
warpfold_target(warpfold_test_certificates)
target_link_libraries(warpfold_test_certificates PRIVATE OpenSSL::Crypto)

add_library(warpfold_gated_backend STATIC gated_backend.cc)
warpfold_target(warpfold_gated_backend)
target_link_libraries(warpfold_gated_backend PUBLIC warpfold_core)

add_library(warpfold_test_server STATIC test_server.cc)
warpfold_target(warpfold_test_server)
target_link_libraries(warpfold_test_server
  PUBLIC warpfold_rpc warpfold_gated_backend warpfold_backends)

add_executable(faulty_server faulty_server.cc)
warpfold_target(faulty_server)
target_link_libraries(faulty_server PRIVATE warpfold_program warpfold_gated_backend warpfold_cpu)

warpfold_test(engine_test
  SOURCES engine/batcher_test.cc engine/driver_test.cc engine/engine_fixture.cc engine/files_test.cc
          engine/memory_test.cc engine/passes_test.cc engine/store_test.cc engine/tables_test.cc
  LIBRARIES warpfold_engine_tables warpfold_gated_backend warpfold_test_backends)

warpfold_test(server_test
  SOURCES program_test.cc rpc/arrays_test.cc rpc/broadcast_test.cc rpc/faults_test.cc
          rpc/fields_test.cc rpc/grouped_limits_test.cc rpc/grouped_test.cc rpc/inputs_test.cc
          rpc/limits_test.cc rpc/listening_test.cc rpc/metrics_test.cc rpc/refusals_test.cc
          rpc/relay.cc rpc/result_types_test.cc rpc/results_test.cc rpc/scheduling_test.cc
          rpc/scrape.cc rpc/security_test.cc rpc/service_fixture.cc rpc/states_test.cc
          sharing/fairness_test.cc sharing/operator_test.cc sharing/rights_test.cc
          sharing/stalls_test.cc
  LIBRARIES warpfold_test_server warpfold_test_backends warpfold_test_certificates warpfold_proto
            warpfold_health_proto absl::synchronization httplib::httplib)
add_dependencies(server_test faulty_server warpfold-server)
if(TARGET PkgConfig::TCMALLOC)
  set_source_files_properties(program_test.cc PROPERTIES COMPILE_DEFINITIONS WARPFOLD_TCMALLOC)
endif()
# The tests' own code needs no speed, and it builds sooner unoptimized.
target_compile_options(engine_test PRIVATE -O0)
target_compile_options(server_test PRIVATE -O0)
