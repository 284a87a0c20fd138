# So that the library can go into a shared one.
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

# A contracted product and sum would round differently from the steps that the code spells out.
add_library(warpfold_exact_math INTERFACE)
target_compile_options(warpfold_exact_math INTERFACE
  "$<$<COMPILE_LANGUAGE:CXX>:-ffp-contract=off;-fno-trapping-math;-fno-math-errno>"
  "$<$<COMPILE_LANGUAGE:CUDA>:--fmad=false;-Xcompiler=-ffp-contract=off>")

add_library(warpfold_core STATIC
  backend/memory_budget.cc
  backend/transfer.cc
  order/histogram.cc
  order/logsumexp.cc
  order/ordered_reduction.cc
  order/ranks.cc
  order/selector.cc
  plan/cell_layout.cc
  plan/direct_reduction.cc
  plan/faults.cc
  plan/group_store.cc
  plan/grouping.cc
  plan/held_input.cc
  plan/packer.cc
  plan/reduction.cc
  plan/sorted_keys.cc
  plan/state_reduction.cc
  reducers/edges.cc
  reducers/errors.cc
  reducers/plan.cc
  reducers/state.cc)
warpfold_target(warpfold_core)
target_link_libraries(warpfold_core
  PUBLIC warpfold_types
  PRIVATE absl::inlined_vector absl::strings warpfold_exact_math)

add_subdirectory(partial)
if(WARPFOLD_BUILD_SERVER)
  add_subdirectory(table)
endif()

add_library(warpfold_cpu STATIC
  cpu/caller_stream.cc
  cpu/cells.cc
  cpu/cpu_backend.cc
  cpu/grouped.cc
  cpu/key_sort.cc
  cpu/passes.cc
  cpu/quick_sum.cc
  cpu/selection.cc
  cpu/simd_reduce.cc
  cpu/thread_pool.cc
  cpu/tile.cc
  cpu/tiling.cc
  cpu/whole.cc)
warpfold_target(warpfold_cpu)
target_link_libraries(warpfold_cpu
  PUBLIC warpfold_core
  PRIVATE absl::str_format hwy::hwy Threads::Threads warpfold_exact_math)
# Below AVX2 there is no FMA, and scalable vectors cannot form arrays; both use the portable code.
set_source_files_properties(cpu/quick_sum.cc cpu/simd_reduce.cc cpu/tile.cc PROPERTIES
  COMPILE_OPTIONS $<$<NOT:$<CONFIG:Debug>>:-O3>
  COMPILE_DEFINITIONS "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128)")

if(WARPFOLD_HAS_CUDA)
  add_library(warpfold_cuda STATIC
    cuda/cells/decide.cu
    cuda/cells/launches.cc
    cuda/cells/planner.cc
    cuda/cells/ranking.cu
    cuda/cells/sort_keys.cu
    cuda/cells/survey.cu
    cuda/cells/walk_bf16.cu
    cuda/cells/walk_bytes.cu
    cuda/cells/walk_f16.cu
    cuda/cells/walk_f32.cu
    cuda/cells/walk_f64.cu
    cuda/grouped/exact_finalize.cu
    cuda/grouped/integer_scatter.cu
    cuda/grouped/launches.cc
    cuda/grouped/scatter.cu
    cuda/grouped/strips_any.cu
    cuda/grouped/strips_double.cu
    cuda/grouped/strips_float.cu
    cuda/grouped/tables.cu
    cuda/order/launches.cc
    cuda/order/maps.cu
    cuda/order/sort.cu
    cuda/order/sweeps.cu
    cuda/runtime/allocator.cc
    cuda/runtime/caller_stream.cc
    cuda/runtime/cuda_backend.cc
    cuda/runtime/cuda_worker.cc
    cuda/runtime/device.cc
    cuda/runtime/handles.cc
    cuda/runtime/pinned_writer.cc
    cuda/runtime/staging.cc
    cuda/whole/byte_reduce.cu
    cuda/whole/generic_reduce.cu
    cuda/whole/launches.cc
    cuda/whole/pieces.cu
    cuda/whole/schedule.cc
    cuda/whole/tuned_bf16.cu
    cuda/whole/tuned_f16.cu
    cuda/whole/tuned_f32.cu
    cuda/whole/tuned_f64.cu
    cuda/whole/tuned_i64.cu
    cuda/whole/widening_double.cu
    cuda/whole/widening_float.cu)
  target_link_libraries(warpfold_cuda
    PRIVATE absl::str_format absl::strings CUDA::cudart_static warpfold_exact_math)
else()
  add_library(warpfold_cuda STATIC cuda/runtime/not_built.cc cuda/runtime/pinned_writer.cc)
endif()
warpfold_target(warpfold_cuda)
target_link_libraries(warpfold_cuda PUBLIC warpfold_core)

add_library(warpfold_backends INTERFACE)
target_link_libraries(warpfold_backends INTERFACE warpfold_cpu warpfold_cuda)

add_library(warpfold_compute STATIC
  compute/checked.cc
  compute/execution.cc
  compute/one_call.cc
  compute/operands.cc
  compute/plan.cc
  compute/saved_states.cc
  compute/scratch.cc)
add_library(warpfold::compute ALIAS warpfold_compute)
warpfold_target(warpfold_compute)
target_link_libraries(warpfold_compute
  PUBLIC warpfold_types absl::span
  PRIVATE warpfold_backends warpfold_exact_math warpfold_partial absl::strings)
