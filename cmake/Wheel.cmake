# What a build by pip checks first, so that one message names all that is missing.

set(missing "")
find_package(Python 3.10 QUIET COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
if(NOT Python_FOUND)
  list(APPEND missing "Python (python3-dev)")
endif()
find_package(absl CONFIG QUIET)
if(NOT absl_FOUND)
  list(APPEND missing "Abseil (libabsl-dev)")
endif()
find_package(hwy CONFIG QUIET)
if(NOT hwy_FOUND)
  list(APPEND missing "Highway (libhwy-dev)")
endif()
find_package(ZLIB QUIET)
if(NOT ZLIB_FOUND)
  list(APPEND missing "zlib (zlib1g-dev)")
endif()
if(missing)
  list(JOIN missing ", " named)
  list(TRANSFORM missing REPLACE ".*\\((.*)\\)" "\\1")
  list(JOIN missing " " packages)
  message(FATAL_ERROR
    "Warpfold needs the development files of ${named}. On Debian or Ubuntu, run:\n"
    "  sudo apt-get install ${packages}\n"
    "On conda-forge they are libabseil, libhwy and zlib. The package in client/python needs none "
    "of them, but can only call a server.")
endif()
