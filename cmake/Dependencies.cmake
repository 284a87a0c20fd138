# Third-party libraries of the product. Those that only tests need are found in tests/.

find_package(Threads REQUIRED)
find_package(absl CONFIG REQUIRED)

if(WARPFOLD_BUILD_COMPUTE)
  find_package(hwy CONFIG REQUIRED)
  find_package(ZLIB REQUIRED)
endif()
if(NOT WARPFOLD_BUILD_CLIENT)
  return()
endif()

# A current Protobuf needs config mode; Debian's and Ubuntu's are found in module mode only.
find_package(Protobuf CONFIG QUIET)
if(NOT Protobuf_FOUND)
  find_package(Protobuf MODULE REQUIRED)
endif()
find_package(gRPC CONFIG REQUIRED)
find_package(fmt CONFIG REQUIRED)

# The libraries need only those above. warpfoldConfig.cmake finds them for its users.
if(NOT WARPFOLD_BUILD_CLI AND NOT WARPFOLD_BUILD_SERVER)
  return()
endif()
find_package(CLI11 CONFIG REQUIRED)
find_package(FastFloat CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)

# libzip's CMake files fail unless its command-line tools are installed, and utf8proc has none.
find_package(PkgConfig REQUIRED)
pkg_check_modules(UTF8PROC REQUIRED IMPORTED_TARGET libutf8proc)
pkg_check_modules(ZIP REQUIRED IMPORTED_TARGET libzip>=1.7)

if(WARPFOLD_BUILD_CLI OR WARPFOLD_BUILD_SERVER)
  include(${CMAKE_CURRENT_LIST_DIR}/Arrow.cmake)
endif()

# The rest is the server's.
if(NOT WARPFOLD_BUILD_SERVER)
  return()
endif()
find_package(OpenSSL 3 REQUIRED)
find_package(prometheus-cpp CONFIG REQUIRED)
find_package(spdlog CONFIG REQUIRED)

# A sanitizer has an allocator of its own.
if(NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize=")
  pkg_check_modules(TCMALLOC REQUIRED IMPORTED_TARGET libtcmalloc_minimal)
endif()

# Debian and Ubuntu describe cpp-httplib only to pkg-config.
find_package(httplib CONFIG QUIET)
if(NOT httplib_FOUND)
  pkg_check_modules(HTTPLIB REQUIRED IMPORTED_TARGET cpp-httplib)
  add_library(httplib::httplib ALIAS PkgConfig::HTTPLIB)
endif()
