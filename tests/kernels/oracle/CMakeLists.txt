find_package(PkgConfig REQUIRED)
pkg_check_modules(MPFR REQUIRED IMPORTED_TARGET mpfr gmpxx)

add_library(warpfold_test_oracle STATIC
  arrangement.cc exact.cc generators.cc group_oracle.cc number.cc oracle.cc order_oracle.cc
  repeated.cc ties.cc)
warpfold_target(warpfold_test_oracle)
# `mismatches` rounds each step, so a product and a sum must not fuse.
target_compile_options(warpfold_test_oracle PRIVATE -ffp-contract=off)
target_link_libraries(warpfold_test_oracle PUBLIC absl::strings warpfold_core PkgConfig::MPFR)
