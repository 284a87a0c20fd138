# The client uses this too, so it must build with any compiler flags, and need only Abseil.
add_library(warpfold_types STATIC dtypes.cc names.cc operations.cc options.cc shapes.cc)
warpfold_target(warpfold_types)
target_compile_features(warpfold_types PUBLIC cxx_std_20)
target_include_directories(warpfold_types
  PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/kernels/include>)
target_link_libraries(warpfold_types
  PUBLIC absl::status absl::statusor absl::str_format
  PRIVATE absl::strings)
set_target_properties(warpfold_types PROPERTIES POSITION_INDEPENDENT_CODE ON)
