// The fixture of the library's calls. The conformance suite checks their values.

#ifndef WARPFOLD_TESTS_KERNELS_COMPUTE_FIXTURE_H_
#define WARPFOLD_TESTS_KERNELS_COMPUTE_FIXTURE_H_

#include <gmock/gmock.h>

#include <optional>
#include <string>

#include "tests/support/backends.h"
#include "tests/support/library_memory.h"
#include "warpfold/compute.h"

namespace warpfold::test {

class LibraryTest : public BackendTest {
 protected:
  void SetUp() override {
    BackendTest::SetUp();
    if (!IsSkipped() && !HasFatalFailure()) memory_.emplace(backend());
  }

  LibraryMemory& memory() { return memory_.value(); }

 private:
  std::optional<LibraryMemory> memory_;
};

inline absl::Status StatusOf(const absl::Status& status) { return status; }

template <class T>
absl::Status StatusOf(const absl::StatusOr<T>& value) {
  return value.status();
}

MATCHER(IsOk, "") { return StatusOf(arg).ok(); }

MATCHER_P2(Fails, code, words, "") {
  const absl::Status status = StatusOf(arg);
  *result_listener << status;
  return status.code() == code && std::string(status.message()).find(words) != std::string::npos;
}

inline auto IsRefused(const std::string& words) {
  return Fails(absl::StatusCode::kInvalidArgument, words);
}

}  // namespace warpfold::test

#endif  // WARPFOLD_TESTS_KERNELS_COMPUTE_FIXTURE_H_
