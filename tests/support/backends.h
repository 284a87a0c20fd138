// A fixture that runs each test once on each back end.

#ifndef WARPFOLD_TESTS_SUPPORT_BACKENDS_H_
#define WARPFOLD_TESTS_SUPPORT_BACKENDS_H_

#include <gtest/gtest.h>

#include <string>

#include "kernels/backend/backend.h"

namespace warpfold::test {

// The parameter is "cpu" or "cuda". With no usable GPU the "cuda" tests are skipped, unless
// WARPFOLD_REQUIRE_GPU=1 is in the environment: then they fail.
//
// A derived SetUp() must call this one, and return if `IsSkipped() || HasFatalFailure()`.
class BackendTest : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override;

  // Shared by all the tests of a process.
  core::Backend& backend() const { return *backend_; }

 private:
  core::Backend* backend_ = nullptr;
};

}  // namespace warpfold::test

// Instantiates a suite derived from BackendTest, as SUITE.TEST/cpu and SUITE.TEST/cuda.
#define WARPFOLD_ON_EACH_BACKEND(suite)                               \
  INSTANTIATE_TEST_SUITE_P(, suite, ::testing::Values("cpu", "cuda"), \
                           [](const auto& named) { return named.param; })

#endif  // WARPFOLD_TESTS_SUPPORT_BACKENDS_H_
