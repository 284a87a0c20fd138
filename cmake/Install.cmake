# What `cmake --install` and CPack give: the programs, and the library as a CMake package.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(components library)
foreach(program warpfold warpfold-server)
  if(TARGET ${program})
    # Libraries outside the system's folders, such as conda's, are still found once installed.
    set_target_properties(${program} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
    install(TARGETS ${program} COMPONENT programs)
    set(components programs library)
  endif()
endforeach()
if(TARGET warpfold)
  install(FILES cmake/warpfold.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions
          RENAME warpfold COMPONENT programs)
  # Arrow from the wheel goes in a folder of the command's own.
  if(WARPFOLD_ARROW_LIBRARIES)
    set(private_dir ${CMAKE_INSTALL_LIBDIR}/warpfold)
    install(FILES ${WARPFOLD_ARROW_LIBRARIES} DESTINATION ${private_dir} COMPONENT programs)
    install(FILES ${WARPFOLD_ARROW_LICENSES} DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/warpfold/arrow
            COMPONENT programs)
    file(RELATIVE_PATH from_bin ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR}/warpfold)
    set_property(TARGET warpfold APPEND PROPERTY INSTALL_RPATH $ORIGIN/${from_bin})
  endif()
endif()
if("programs" IN_LIST components)
  install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/warpfold RENAME copyright
          COMPONENT programs)
  install(DIRECTORY docs/ DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/warpfold COMPONENT programs)
endif()

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/warpfold)
set_target_properties(warpfold_client PROPERTIES EXPORT_NAME client)
set_target_properties(warpfold_proto PROPERTIES EXPORT_NAME internal_proto)
set_target_properties(warpfold_types PROPERTIES EXPORT_NAME internal_types)
install(TARGETS warpfold_client warpfold_proto warpfold_types EXPORT warpfold COMPONENT library
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT warpfold NAMESPACE warpfold:: FILE warpfoldTargets.cmake DESTINATION ${package_dir}
        COMPONENT library)
install(DIRECTORY client/include/ kernels/include/ TYPE INCLUDE COMPONENT library)
install(DIRECTORY proto/ DESTINATION ${CMAKE_INSTALL_DATADIR}/warpfold/proto COMPONENT library
        FILES_MATCHING PATTERN *.proto)
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/libwarpfold-dev RENAME copyright
        COMPONENT library)
write_basic_package_version_file(warpfoldConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/warpfoldConfig.cmake ${PROJECT_BINARY_DIR}/warpfoldConfigVersion.cmake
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
set(CPACK_DEBIAN_LIBRARY_DESCRIPTION "The C++ client library, and the proto files of the wire API.")
include(CPack)
