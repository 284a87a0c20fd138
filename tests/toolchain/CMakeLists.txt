add_test(NAME Toolchain.flags COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check flags)
set_tests_properties(Toolchain.flags PROPERTIES ENVIRONMENT CXX=${CMAKE_CXX_COMPILER})
if(WARPFOLD_HAS_CUDA)
  add_test(NAME Toolchain.cards COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check cards)
  # With this build's Arrow, the test downloads nothing.
  add_test(NAME Toolchain.scripts
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check scripts -DWARPFOLD_PYARROW_DIR=${pyarrow}
                   "-DCMAKE_PREFIX_PATH=${CMAKE_PREFIX_PATH}")
  set_tests_properties(Toolchain.cards Toolchain.scripts PROPERTIES ENVIRONMENT
    "CXX=${CMAKE_CXX_COMPILER};CUDACXX=${CMAKE_CUDA_COMPILER};CUDAHOSTCXX=${CMAKE_CUDA_HOST_COMPILER}")
endif()
