add_library(warpfold_measure STATIC measure.cc)
warpfold_target(warpfold_measure)
target_link_libraries(warpfold_measure PUBLIC absl::status absl::statusor PRIVATE fmt::fmt)

# For the record that run-benchmarks keeps of a run.
file(CONFIGURE OUTPUT ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/versions.json CONTENT [[{
  "Warpfold": "${PROJECT_VERSION}",
  "compiler": "${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}",
  "CUDA": "${CUDAToolkit_VERSION}",
  "gRPC": "${gRPC_VERSION}"
}
]])

add_executable(cpu_bench cpu_bench.cc host_data.cc)
warpfold_target(cpu_bench)
target_link_libraries(cpu_bench PRIVATE warpfold_cpu warpfold_exact_math warpfold_measure)

# Python loads this beside PyTorch, whose CUDA runtime must not mix with the one linked here.
add_library(tensor_bench MODULE tensor_bench.cc)
warpfold_target(tensor_bench)
target_link_libraries(tensor_bench PRIVATE warpfold::compute)
target_link_options(tensor_bench PRIVATE LINKER:--exclude-libs,ALL LINKER:--no-undefined)
set_target_properties(tensor_bench PROPERTIES
  PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})

if(WARPFOLD_HAS_CUDA)
  add_library(warpfold_workbench STATIC device_data.cu planned.cc reproducible_sum.cu workbench.cc)
  warpfold_target(warpfold_workbench)
  target_link_libraries(warpfold_workbench
    PUBLIC warpfold::compute warpfold_measure CUDA::cudart_static)
  set(WARPFOLD_PEER_CCCL "" CACHE PATH "Headers of CCCL 3.1 or later, if the toolkit's are older")
  if(WARPFOLD_PEER_CCCL)
    set_source_files_properties(reproducible_sum.cu PROPERTIES
      INCLUDE_DIRECTORIES ${WARPFOLD_PEER_CCCL})
  endif()

  foreach(name kernel_bench group_bench)
    add_executable(${name} ${name}.cc)
    warpfold_target(${name})
    target_link_libraries(${name} PRIVATE warpfold_workbench)
  endforeach()
endif()

add_library(warpfold_service_rows STATIC
  service/baseline_client.cc service/pinned_copy.cc service/process.cc service/rows.cc)
warpfold_target(warpfold_service_rows)
target_link_libraries(warpfold_service_rows
  PRIVATE warpfold_client warpfold_measure warpfold_proto absl::strings absl::synchronization
          fmt::fmt)
if(WARPFOLD_HAS_CUDA)
  set_source_files_properties(service/pinned_copy.cc PROPERTIES
    COMPILE_DEFINITIONS WARPFOLD_HAS_CUDA)
  target_link_libraries(warpfold_service_rows PRIVATE CUDA::cudart_static)
endif()

foreach(name service_bench shipped_bench)
  add_executable(${name} service/${name}.cc)
  warpfold_target(${name})
  target_link_libraries(${name} PRIVATE warpfold_service_rows)
endforeach()
target_link_libraries(service_bench PRIVATE warpfold_measure warpfold_proto warpfold_tuning)
add_dependencies(service_bench warpfold-server)
add_dependencies(shipped_bench service_bench)
