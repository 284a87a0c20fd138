find_package(PkgConfig REQUIRED)
pkg_check_modules(MPFR REQUIRED IMPORTED_TARGET mpfr gmpxx)

add_library(warpfold_test_oracle STATIC
  arrangement.cc exact.cc generators.cc group_oracle.cc number.cc oracle.cc order_oracle.cc
  repeated.cc ties.cc)
warpfold_target(warpfold_test_oracle)
# `mismatches` rounds each step, so a product and a sum must not fuse.
target_compile_options(warpfold_test_oracle PRIVATE -ffp-contract=off)
target_link_libraries(warpfold_test_oracle PUBLIC absl::strings warpfold_core PkgConfig::MPFR)

warpfold_test(conformance_test
  SOURCES delivery_test.cc harness.cc huge_test.cc oracle_test.cc values_test.cc
          group_faults_test.cc group_harness.cc group_shapes_test.cc group_values_test.cc
          filter_test.cc padding_test.cc pinned_writer_test.cc placement.cc reference.cc
          resident_test.cc
          histogram_test.cc inexact_test.cc order_faults_test.cc order_test.cc rank_test.cc
  LIBRARIES absl::str_format warpfold_test_backends warpfold_test_oracle)
