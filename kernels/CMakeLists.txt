# A contracted product and sum would round differently from the steps that the code spells out.
add_library(warpfold_exact_math INTERFACE)
target_compile_options(warpfold_exact_math INTERFACE
  "$<$<COMPILE_LANGUAGE:CXX>:-ffp-contract=off;-fno-trapping-math;-fno-math-errno>"
  "$<$<COMPILE_LANGUAGE:CUDA>:--fmad=false;-Xcompiler=-ffp-contract=off>")

add_library(warpfold_core STATIC
  core/edges.cc
  core/errors.cc
  core/group_store.cc
  core/grouped_reduction.cc
  core/grouping.cc
  core/memory_budget.cc
  core/order/held_input.cc
  core/order/histogram.cc
  core/order/logsumexp.cc
  core/order/ordered_reduction.cc
  core/order/ranks.cc
  core/order/selector.cc
  core/plan.cc
  core/sorted_keys.cc
  core/state.cc
  core/stepper.cc
  core/transfer.cc
  core/whole_reduction.cc)
warpfold_target(warpfold_core)
target_link_libraries(warpfold_core
  PUBLIC absl::status absl::statusor absl::str_format
  PRIVATE absl::strings warpfold_exact_math)

add_subdirectory(partial)

add_library(warpfold_cpu STATIC
  cpu/cpu_backend.cc cpu/group_kernels.cc cpu/order_kernels.cc cpu/quick_sum.cc cpu/scan.cc
  cpu/selection.cc cpu/thread_pool.cc)
warpfold_target(warpfold_cpu)
target_link_libraries(warpfold_cpu
  PUBLIC warpfold_core
  PRIVATE absl::str_format hwy::hwy Threads::Threads warpfold_exact_math)
# Below AVX2 there is no FMA, and scalable vectors cannot form arrays; both use the portable code.
set_source_files_properties(cpu/quick_sum.cc cpu/scan.cc PROPERTIES
  COMPILE_OPTIONS $<$<NOT:$<CONFIG:Debug>>:-O3>
  COMPILE_DEFINITIONS "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128)")

if(WARPFOLD_HAS_CUDA)
  add_library(warpfold_cuda STATIC
    cuda/allocator.cc
    cuda/cuda_backend.cc
    cuda/cuda_lane.cc
    cuda/device.cc
    cuda/generic_scan.cu
    cuda/group_kernels.cc
    cuda/handles.cc
    cuda/maps.cu
    cuda/order_kernels.cc
    cuda/pinned_writer.cc
    cuda/redo.cu
    cuda/rows.cu
    cuda/scatter.cu
    cuda/schedule.cc
    cuda/sort.cu
    cuda/staging.cc
    cuda/strips_any.cu
    cuda/strips_double.cu
    cuda/strips_float.cu
    cuda/sweeps.cu
    cuda/tables.cu
    cuda/tuned_bf16.cu
    cuda/tuned_f16.cu
    cuda/tuned_f32.cu
    cuda/tuned_f64.cu
    cuda/tuned_i64.cu
    cuda/widening_double.cu
    cuda/widening_float.cu)
  target_link_libraries(warpfold_cuda
    PRIVATE absl::str_format absl::strings CUDA::cudart_static warpfold_exact_math)
else()
  add_library(warpfold_cuda STATIC cuda/not_built.cc cuda/pinned_writer.cc)
endif()
warpfold_target(warpfold_cuda)
target_link_libraries(warpfold_cuda PUBLIC warpfold_core)

add_library(warpfold_backends INTERFACE)
target_link_libraries(warpfold_backends INTERFACE warpfold_cpu warpfold_cuda)
