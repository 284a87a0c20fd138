# The extension warpfold._native. Installing the component "python" puts it, with the libraries that
# it needs, in PREFIX/warpfold.

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_DIR OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind 3 CONFIG REQUIRED)

nanobind_add_module(warpfold_python STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS NB_DOMAIN warpfold
  errors.cc module.cc plan.cc request.cc states.cc)
warpfold_target(warpfold_python)
target_compile_definitions(warpfold_python PRIVATE WARPFOLD_HAS_CUDA=$<BOOL:${WARPFOLD_HAS_CUDA}>)
target_link_libraries(warpfold_python PRIVATE warpfold_compute)
# Unlike a RUNPATH, an RPATH also serves the libraries' own needs.
target_link_options(warpfold_python PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:--disable-new-dtags)
set_target_properties(warpfold_python PROPERTIES OUTPUT_NAME _native INSTALL_RPATH $ORIGIN/_libs)

install(TARGETS warpfold_python RUNTIME_DEPENDENCY_SET carried
        LIBRARY DESTINATION warpfold COMPONENT python EXCLUDE_FROM_ALL)
install(RUNTIME_DEPENDENCY_SET carried PRE_INCLUDE_REGEXES ^libabsl ^libhwy PRE_EXCLUDE_REGEXES .
        LIBRARY DESTINATION warpfold/_libs COMPONENT python EXCLUDE_FROM_ALL)
