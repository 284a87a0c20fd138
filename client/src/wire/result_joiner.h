// Builds a request's results from the Result messages that answer it.

#ifndef WARPFOLD_CLIENT_SRC_JOINER_H_
#define WARPFOLD_CLIENT_SRC_JOINER_H_

#include <cstdint>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "warpfold/result.h"

namespace warpfold::v1 {
class Result;
}  // namespace warpfold::v1

namespace warpfold::internal {

// The INTERNAL error for a reply that breaks the wire API's rules.
absl::Status Malformed(std::string_view what);

// Takes whole results, or their pieces, in the order that the server sent them.
class ResultJoiner {
 public:
  // Fails unless `piece` starts a result after a complete one, or goes on where the last ended.
  absl::Status Add(const v1::Result& piece);

  // Fails if the last result is incomplete.
  absl::StatusOr<std::vector<Result>> Finish() &&;

 private:
  absl::Status Begin(const v1::Result& piece);
  bool Continues(const v1::Result& piece) const;
  absl::Status Append(const v1::Result& piece);

  std::vector<Result> results_;

  // The result that is being joined. It is complete once `joined_` has reached `size_`.
  int operation_ = 0;
  int dtype_ = 0;
  Shape shape_;
  Result::Storage values_;
  std::vector<bool> valid_;  // It ends with the last piece that has had a null.
  int64_t size_ = 0;
  int64_t joined_ = 0;
};

}  // namespace warpfold::internal

#endif  // WARPFOLD_CLIENT_SRC_JOINER_H_
