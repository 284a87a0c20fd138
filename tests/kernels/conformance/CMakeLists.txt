warpfold_test(conformance_test
  SOURCES delivery_test.cc harness.cc huge_test.cc ../oracle/oracle_test.cc values_test.cc
          group_faults_test.cc group_harness.cc group_shapes_test.cc group_values_test.cc
          filter_test.cc padding_test.cc ../cuda/pinned_writer_test.cc placement.cc reference.cc
          resident_test.cc
          order/histogram_test.cc order/inexact_test.cc order/order_faults_test.cc
          order/order_test.cc order/rank_test.cc
          cells_test.cc library_run.cc result_type_test.cc strided.cc tuned_test.cc
  LIBRARIES absl::str_format warpfold_test_library warpfold_test_oracle)
