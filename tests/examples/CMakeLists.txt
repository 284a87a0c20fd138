warpfold_test(examples_test SOURCES reductions_test.cc LIBRARIES warpfold_test_library)

if(TARGET sum_on_gpu)
  add_test(NAME Examples.SumOnGpu COMMAND sum_on_gpu)
  set_tests_properties(Examples.SumOnGpu PROPERTIES
    PASS_REGULAR_EXPRESSION "^sum 131072\n$" SKIP_REGULAR_EXPRESSION "no usable GPU")
endif()

if(TARGET conjugate_gradients)
  add_test(NAME Examples.ConjugateGradients
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check-ranks ${MPIEXEC_EXECUTABLE}
                   $<TARGET_FILE:conjugate_gradients>)
  set_tests_properties(Examples.ConjugateGradients PROPERTIES TIMEOUT 900)
endif()
