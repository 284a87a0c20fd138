// Small things that the client's tests share.

#ifndef WARPFOLD_TESTS_CLIENT_SUPPORT_H_
#define WARPFOLD_TESTS_CLIENT_SUPPORT_H_

#include <gtest/gtest.h>

#include <algorithm>
#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "warpfold/array.h"

namespace warpfold::test {

inline testing::AssertionResult Fails(const absl::Status& status, absl::StatusCode code,
                                      std::string_view words = "") {
  if (status.code() == code && std::string(status.message()).find(words) != std::string::npos) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "got " << status;
}

inline testing::AssertionResult Refused(const absl::Status& status, std::string_view words) {
  return Fails(status, absl::StatusCode::kInvalidArgument, words);
}

// Gives out bytes in pieces that split elements.
class PieceSource final : public Source {
 public:
  struct Options {
    bool rewindable = false;
    // Takes the place of the end.
    absl::Status error;
  };

  PieceSource(DType dtype, Shape shape, std::span<const std::byte> bytes, Options options)
      : Source(dtype, std::move(shape)), all_(bytes), rest_(bytes), options_(std::move(options)) {}

  absl::StatusOr<size_t> Read(std::span<std::byte> buffer) override {
    if (rest_.empty() && !options_.error.ok()) return options_.error;
    const size_t count = std::min({buffer.size(), rest_.size(), size_t{65537}});
    std::copy_n(rest_.begin(), count, buffer.begin());
    rest_ = rest_.subspan(count);
    return count;
  }

  bool Rewind() override {
    if (options_.rewindable) rest_ = all_;
    return options_.rewindable;
  }

  size_t unread() const { return rest_.size(); }

 private:
  std::span<const std::byte> all_;
  std::span<const std::byte> rest_;
  Options options_;
};

template <typename Range>
std::span<const std::byte> BytesOf(const Range& range) {
  return std::as_bytes(std::span(range));
}

}  // namespace warpfold::test

#endif  // WARPFOLD_TESTS_CLIENT_SUPPORT_H_
