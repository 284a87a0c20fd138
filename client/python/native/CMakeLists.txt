# The extension warpfold._native. Installing the component "python" puts it, with the libraries that
# it needs, in PREFIX/warpfold. The chosen Python needs the packages nanobind and patchelf.

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_DIR OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind 3.1 CONFIG REQUIRED)
cmake_path(GET Python_EXECUTABLE PARENT_PATH python_programs)
find_program(patchelf patchelf HINTS ${python_programs} NO_CACHE REQUIRED)

nanobind_add_module(warpfold_python STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS NB_DOMAIN warpfold
  arrays.cc errors.cc module.cc plan.cc request.cc states.cc)
warpfold_target(warpfold_python)
target_compile_definitions(warpfold_python PRIVATE WARPFOLD_HAS_CUDA=$<BOOL:${WARPFOLD_HAS_CUDA}>)
target_link_libraries(warpfold_python PRIVATE warpfold_compute)
target_link_options(warpfold_python PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(warpfold_python PROPERTIES OUTPUT_NAME _native)

set(component COMPONENT python EXCLUDE_FROM_ALL)
# An earlier copy may look up to date, but has already been patched.
install(CODE "file(REMOVE \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/warpfold/$<TARGET_FILE_NAME:warpfold_python>\")"
        ${component})
install(TARGETS warpfold_python LIBRARY DESTINATION warpfold ${component})
install(CODE "set(built [[$<TARGET_FILE:warpfold_python>]])" CODE "set(patchelf [[${patchelf}]])"
        SCRIPT carry_libraries.cmake ${component})
file(GLOB nanobind_license ${nanobind_DIR}/../../nanobind-*.dist-info/licenses/LICENSE)
install(FILES ${nanobind_license} DESTINATION warpfold/_libs RENAME LICENSE.nanobind ${component})
install(FILES NOTICE DESTINATION warpfold/_libs ${component})

# In a checkout, the editable install of client/python writes these two.
if(SKBUILD)
  execute_process(COMMAND ${Python_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/../compile_proto.py
                          ${PROJECT_SOURCE_DIR}/proto ${CMAKE_CURRENT_BINARY_DIR}
                  COMMAND_ERROR_IS_FATAL ANY)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/_pb.binpb ${CMAKE_CURRENT_BINARY_DIR}/_pb.pyi
          DESTINATION warpfold ${component})
endif()
