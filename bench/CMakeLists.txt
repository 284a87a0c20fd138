add_library(warpfold_measure STATIC measure.cc)
warpfold_target(warpfold_measure)
target_link_libraries(warpfold_measure PUBLIC absl::status absl::statusor PRIVATE fmt::fmt)

if(WARPFOLD_HAS_CUDA)
  add_library(warpfold_workbench STATIC device_data.cu workbench.cc)
  warpfold_target(warpfold_workbench)
  target_link_libraries(warpfold_workbench
    PUBLIC warpfold_backends warpfold_measure CUDA::cudart_static)

  foreach(name kernel_bench group_bench)
    add_executable(${name} ${name}.cc)
    warpfold_target(${name})
    target_link_libraries(${name} PRIVATE warpfold_workbench)
  endforeach()
endif()
