foreach(route prefix deb fetch compute)
  add_test(NAME Install.${route}
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check ${route} ${PROJECT_BINARY_DIR})
  set_tests_properties(Install.${route} PROPERTIES
    ENVIRONMENT CXX=${CMAKE_CXX_COMPILER} SKIP_RETURN_CODE 77 TIMEOUT 900)
endforeach()
