# Compiler settings that every target shares.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

if(PROJECT_IS_TOP_LEVEL)
  if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
  endif()
  # -O2 compiles the gRPC code sooner; the kernels ask for -O3 themselves.
  string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")

  find_program(WARPFOLD_CCACHE ccache)
  if(WARPFOLD_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
    # With a base directory, checkouts and build folders share their cache entries.
    set(CMAKE_CXX_COMPILER_LAUNCHER
        ${CMAKE_COMMAND} -E env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} ${WARPFOLD_CCACHE})
    set(CMAKE_CUDA_COMPILER_LAUNCHER ${CMAKE_CXX_COMPILER_LAUNCHER})
  endif()
endif()

# The exact sums need every step to round as IEEE 754 says, and the command must see NaNs. The client
# library does no arithmetic, so a project that takes only that may use any flags.
function(warpfold_refuse_inexact_flags)
  set(inexact
    -Ofast -ffast-math -funsafe-math-optimizations -fassociative-math -freciprocal-math
    -ffinite-math-only -fno-signed-zeros -fno-honor-nans -fno-honor-infinities -fapprox-func
    -fsingle-precision-constant "-ffp-model=(fast|aggressive)"
    "-fdenormal-fp-math=(preserve-sign|positive-zero)"
    -use_fast_math "-ftz[= ]true" "-prec-(div|sqrt)[= ]false")
  list(JOIN inexact | pattern)
  get_directory_property(flags COMPILE_OPTIONS)
  string(APPEND flags " $ENV{CUDAFLAGS} $ENV{NVCC_PREPEND_FLAGS} $ENV{NVCC_APPEND_FLAGS}")
  string(APPEND flags " ${CMAKE_CXX_COMPILER_ARG1} ${CMAKE_CXX_FLAGS} ${CMAKE_CUDA_FLAGS}")
  foreach(type IN LISTS CMAKE_BUILD_TYPE CMAKE_CONFIGURATION_TYPES)
    string(TOUPPER ${type} type)
    string(APPEND flags " ${CMAKE_CXX_FLAGS_${type}} ${CMAKE_CUDA_FLAGS_${type}}")
  endforeach()
  if(flags MATCHES "-?(${pattern})")
    message(FATAL_ERROR "Warpfold cannot be built with ${CMAKE_MATCH_0}, which would make its "
                        "results wrong. Remove it from the compiler's flags.")
  endif()
endfunction()
if(WARPFOLD_BUILD_COMPUTE OR WARPFOLD_BUILD_CLI)
  warpfold_refuse_inexact_flags()
endif()

# Gives a target of this project its warnings, and the repository root as an include folder.
function(warpfold_target name)
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_compile_options(${name} PRIVATE
    "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wshadow;-Wno-missing-field-initializers>")
  set_target_properties(${name} PROPERTIES COMPILE_WARNING_AS_ERROR ${WARPFOLD_WERROR})
endfunction()
