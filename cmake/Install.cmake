# What `cmake --install` and CPack give: the programs, and the libraries as a CMake package.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(components library)
foreach(program warpfold warpfold-server)
  if(TARGET ${program})
    # Libraries outside the system's folders, such as conda's, are still found once installed.
    set_target_properties(${program} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
    if(WARPFOLD_ARROW_LIBRARIES)
      file(RELATIVE_PATH from_bin ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR}/warpfold)
      set_property(TARGET ${program} APPEND PROPERTY INSTALL_RPATH $ORIGIN/${from_bin})
    endif()
    install(TARGETS ${program} COMPONENT programs)
    set(components programs library)
  endif()
endforeach()
if(TARGET warpfold)
  install(FILES cmake/warpfold.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions
          RENAME warpfold COMPONENT programs)
endif()
# Arrow from the wheel goes in a folder of the programs' own.
if(WARPFOLD_ARROW_LIBRARIES)
  install(FILES ${WARPFOLD_ARROW_LIBRARIES} DESTINATION ${CMAKE_INSTALL_LIBDIR}/warpfold
          COMPONENT programs)
  install(FILES ${WARPFOLD_ARROW_LICENSES} DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/warpfold/arrow
          COMPONENT programs)
endif()
if("programs" IN_LIST components)
  install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/warpfold RENAME copyright
          COMPONENT programs)
  install(DIRECTORY docs/ DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/warpfold COMPONENT programs)
endif()

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/warpfold)

# Installs the targets warpfold_NAME as warpfold::internal_NAME, or for the part itself, as
# warpfold::PART. Each part has a file of its own, so that users need only that one's dependencies.
function(warpfold_export part)
  foreach(name ${part} ${ARGN})
    set_target_properties(warpfold_${name} PROPERTIES EXPORT_NAME internal_${name})
    install(TARGETS warpfold_${name} EXPORT ${part} COMPONENT library
            INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  endforeach()
  set_target_properties(warpfold_${part} PROPERTIES EXPORT_NAME ${part})
  install(EXPORT ${part} NAMESPACE warpfold:: FILE warpfold-${part}.cmake DESTINATION ${package_dir}
          COMPONENT library)
endfunction()

warpfold_export(types)
install(DIRECTORY kernels/include/ TYPE INCLUDE COMPONENT library)
if(WARPFOLD_BUILD_COMPUTE)
  warpfold_export(compute backends core cpu cuda exact_math partial)
endif()
if(WARPFOLD_BUILD_CLIENT)
  warpfold_export(client proto)
  install(DIRECTORY client/include/ TYPE INCLUDE COMPONENT library)
  install(DIRECTORY proto/ DESTINATION ${CMAKE_INSTALL_DATADIR}/warpfold/proto COMPONENT library
          FILES_MATCHING PATTERN *.proto)
endif()
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/libwarpfold-dev RENAME copyright
        COMPONENT library)
write_basic_package_version_file(warpfoldConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
configure_file(cmake/warpfoldConfig.cmake.in warpfoldConfig.cmake @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/warpfoldConfig.cmake
              ${PROJECT_BINARY_DIR}/warpfoldConfigVersion.cmake
        DESTINATION ${package_dir} COMPONENT library)

# A project that includes this one makes its own packages.
if(NOT PROJECT_IS_TOP_LEVEL)
  return()
endif()

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The Warpfold authors" CACHE STRING "The maintainer of the packages")
set(CPACK_STRIP_FILES ON)
set(CPACK_COMPONENTS_ALL ${components})
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)

set(CPACK_DEBIAN_PROGRAMS_PACKAGE_NAME warpfold)
set(CPACK_DEBIAN_PROGRAMS_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PROGRAMS_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PROGRAMS_DESCRIPTION "The programs of a gRPC service whose results are exact.")

set(CPACK_DEBIAN_LIBRARY_PACKAGE_NAME libwarpfold-dev)
set(CPACK_DEBIAN_LIBRARY_PACKAGE_SECTION libdevel)
# gRPC's CMake package fails to load without its plugin, and looks for OpenSSL.
set(CPACK_DEBIAN_LIBRARY_PACKAGE_DEPENDS
    "libabsl-dev, libfmt-dev, libgrpc++-dev, libprotobuf-dev, libssl-dev, protobuf-compiler-grpc")
if(WARPFOLD_BUILD_COMPUTE)
  string(APPEND CPACK_DEBIAN_LIBRARY_PACKAGE_DEPENDS ", libhwy-dev, zlib1g-dev")
endif()
set(CPACK_DEBIAN_LIBRARY_DESCRIPTION "The C++ libraries, and the proto files of the wire API.")
include(CPack)
