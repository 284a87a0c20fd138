warpfold_test(finalizer_test SOURCES finalizer_test.cc growth_test.cc LIBRARIES warpfold_core warpfold_exact_math)

# The test stands in for the CUDA runtime, so it takes only that library's headers.
if(WARPFOLD_HAS_CUDA)
  warpfold_test(allocator_test
    SOURCES allocator_test.cc ${PROJECT_SOURCE_DIR}/kernels/cuda/allocator.cc
            ${PROJECT_SOURCE_DIR}/kernels/cuda/handles.cc
    LIBRARIES warpfold_core absl::strings CUDA::toolkit)
endif()
