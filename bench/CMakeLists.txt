add_library(warpfold_measure STATIC measure.cc)
warpfold_target(warpfold_measure)
target_link_libraries(warpfold_measure PUBLIC absl::status absl::statusor PRIVATE fmt::fmt)

if(WARPFOLD_HAS_CUDA)
  add_executable(kernel_bench device_data.cu kernel_bench.cc workbench.cc)
  warpfold_target(kernel_bench)
  target_link_libraries(kernel_bench PRIVATE warpfold_backends warpfold_measure CUDA::cudart_static)
endif()

add_executable(service_bench service_baseline.cc service_bench.cc service_process.cc)
warpfold_target(service_bench)
target_link_libraries(service_bench
  PRIVATE warpfold_client warpfold_measure warpfold_proto absl::strings fmt::fmt)
add_dependencies(service_bench warpfold-server)
