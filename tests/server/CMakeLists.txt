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
  SOURCES engine_fixture.cc engine_test.cc files_test.cc store_test.cc
  LIBRARIES warpfold_engine warpfold_gated_backend warpfold_test_backends)

warpfold_test(server_test
  SOURCES arrays_test.cc broadcast_test.cc faults_test.cc fields_test.cc grouped_limits_test.cc
          grouped_test.cc result_types_test.cc
          inputs_test.cc limits_test.cc listening_test.cc metrics_test.cc program_test.cc
          refusals_test.cc relay.cc results_test.cc scheduling_test.cc scrape.cc
          security_test.cc service_fixture.cc states_test.cc
  LIBRARIES warpfold_test_server warpfold_test_backends warpfold_test_certificates warpfold_proto
            warpfold_health_proto absl::synchronization httplib::httplib)
add_dependencies(server_test faulty_server warpfold-server)
if(TARGET PkgConfig::TCMALLOC)
  set_source_files_properties(program_test.cc PROPERTIES COMPILE_DEFINITIONS WARPFOLD_TCMALLOC)
endif()
# The tests' own code needs no speed, and it builds sooner unoptimized.
target_compile_options(engine_test PRIVATE -O0)
target_compile_options(server_test PRIVATE -O0)
