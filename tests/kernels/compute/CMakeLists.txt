warpfold_test(compute_test SOURCES calls_test.cc extra_terms_test.cc faults_test.cc
              LIBRARIES warpfold_test_library)
if(WARPFOLD_HAS_CUDA)
  target_sources(compute_test PRIVATE streams_test.cc)
  target_link_libraries(compute_test PRIVATE CUDA::cudart_static)
endif()
