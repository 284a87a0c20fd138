# Defines warpfold_arrow: Arrow C++ with Parquet. Debian and Ubuntu have none, so unless one is
# installed it comes from the Arrow project's own pyarrow wheel, whose libraries need no Python.

set(WARPFOLD_PYARROW_DIR "" CACHE PATH "Take Arrow from this pyarrow folder, and download nothing")
add_library(warpfold_arrow INTERFACE)

if(NOT WARPFOLD_PYARROW_DIR)
  find_package(Arrow CONFIG QUIET)
  if(Arrow_FOUND AND Arrow_VERSION VERSION_GREATER_EQUAL 23 AND ARROW_CSV)
    find_package(Parquet CONFIG QUIET)
  endif()
  if(Parquet_FOUND)
    message(STATUS "Warpfold: using the installed Arrow ${Arrow_VERSION}")
    target_link_libraries(warpfold_arrow INTERFACE Arrow::arrow_shared Parquet::parquet_shared)
    return()
  endif()
endif()

set(pyarrow ${WARPFOLD_PYARROW_DIR})
if(NOT pyarrow)
  set(requirement ${CMAKE_CURRENT_LIST_DIR}/arrow-wheel.txt)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${requirement})
  set(folder ${PROJECT_BINARY_DIR}/arrow)
  set(pyarrow ${folder}/pyarrow)
  file(SHA256 ${requirement} stamp)
  if(NOT EXISTS ${folder}/${stamp})
    message(NOTICE "Warpfold: downloading Arrow, as the pyarrow wheel")
    file(REMOVE_RECURSE ${folder})
    # Only its C++ is used, so one Python version serves whichever runs pip.
    execute_process(
      COMMAND python3 -m pip download --quiet --disable-pip-version-check --no-deps
              --only-binary :all: --python-version 3.12
              --platform manylinux_2_28_${CMAKE_SYSTEM_PROCESSOR}
              --require-hashes --requirement ${requirement} --dest ${folder}
      RESULT_VARIABLE failure)
    if(failure)
      message(FATAL_ERROR "Warpfold's programs need Arrow, and python3 -m pip could not download "
                          "it. Install pip, or Arrow 23 or later with Parquet; or set "
                          "WARPFOLD_PYARROW_DIR to the folder of an installed pyarrow.")
    endif()
    file(GLOB wheel ${folder}/*.whl)
    file(ARCHIVE_EXTRACT INPUT ${wheel} DESTINATION ${folder} TOUCH PATTERNS
         pyarrow/include/* pyarrow/libarrow.so.* pyarrow/libparquet.so.* *.dist-info/licenses/*)
    file(REMOVE ${wheel})
    file(TOUCH ${folder}/${stamp})
  endif()
endif()

# Install.cmake ships these with the programs.
file(GLOB WARPFOLD_ARROW_LIBRARIES ${pyarrow}/libparquet.so.* ${pyarrow}/libarrow.so.*)
file(GLOB WARPFOLD_ARROW_LICENSES ${pyarrow}-*.dist-info/licenses/*)
if(NOT WARPFOLD_ARROW_LIBRARIES)
  message(FATAL_ERROR "${pyarrow} holds no libarrow.so")
endif()
target_include_directories(warpfold_arrow SYSTEM INTERFACE ${pyarrow}/include)
target_link_libraries(warpfold_arrow INTERFACE ${WARPFOLD_ARROW_LIBRARIES})
