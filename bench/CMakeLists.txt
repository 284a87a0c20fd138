add_library(warpfold_measure STATIC measure.cc)
warpfold_target(warpfold_measure)
target_link_libraries(warpfold_measure PUBLIC absl::status absl::statusor PRIVATE fmt::fmt)

if(WARPFOLD_HAS_CUDA)
  add_executable(kernel_bench device_data.cu kernel_bench.cc workbench.cc)
  warpfold_target(kernel_bench)
  target_link_libraries(kernel_bench PRIVATE warpfold_backends warpfold_measure CUDA::cudart_static)
endif()
