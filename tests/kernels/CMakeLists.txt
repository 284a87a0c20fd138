add_subdirectory(oracle)
add_subdirectory(conformance)
add_subdirectory(compute)
add_subdirectory(partial)

warpfold_test(finalizer_test
  SOURCES backend/growth_test.cc reducers/finalizer_test.cc
  LIBRARIES warpfold_core warpfold_exact_math)

warpfold_test(cpu_loops_test
  SOURCES cpu/loops_test.cc
  LIBRARIES hwy::hwy warpfold_cpu warpfold_exact_math)

# The test stands in for the CUDA runtime, so it takes only that library's headers.
if(WARPFOLD_HAS_CUDA)
  warpfold_test(allocator_test
    SOURCES cuda/allocator_test.cc ${PROJECT_SOURCE_DIR}/kernels/cuda/runtime/allocator.cc
            ${PROJECT_SOURCE_DIR}/kernels/cuda/runtime/handles.cc
    LIBRARIES warpfold_core absl::strings CUDA::toolkit)
endif()
