// Lets the command look at the elements of a request itself, and keep some of them from the server.
// It reads each input once, so it serves pipes too.

#ifndef WARPFOLD_CLIENT_CLI_SIEVE_H_
#define WARPFOLD_CLIENT_CLI_SIEVE_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "warpfold/request.h"

namespace warpfold::cli {

class Sieve {
 public:
  // The same run of elements of each array.
  struct Block {
    // Of the first, in C order. It is 0 again after a Rewind.
    int64_t position;
    std::span<const std::byte* const> elements;
    // For each element, whether it takes part. The judge may clear these.
    std::span<uint8_t> keep;
  };
  using Judge = std::function<void(const Block&)>;

  // The first `passed` of the `arrays` are a request's `a` and `b`, and the rest are only for the
  // judge. `filter` holds bools, or is null. All have one shape, and must outlive the sieve.
  Sieve(std::vector<Source*> arrays, size_t passed, Source* filter, Judge judge);
  Sieve(const Sieve&) = delete;
  Sieve& operator=(const Sieve&) = delete;
  ~Sieve();

  // The same request, with inputs and a filter that come through this sieve.
  Request Reroute(Request request);

  // Shows the judge every block, with no request, and goes back to the start.
  absl::Status JudgeAll();

 private:
  class Outlet;

  bool Rewind();
  // Judges the next block, and returns whether there may be another.
  absl::StatusOr<bool> Advance(bool pass_on);

  std::vector<Source*> arrays_;
  Source* filter_;
  Judge judge_;
  // One for each array that is passed on, and one for the filter.
  std::vector<std::unique_ptr<Outlet>> outlets_;
  std::vector<std::vector<std::byte>> blocks_;
  int64_t position_ = 0;
};

}  // namespace warpfold::cli

#endif  // WARPFOLD_CLIENT_CLI_SIEVE_H_
