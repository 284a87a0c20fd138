// Spreads a large call over a client's connections.

#ifndef WARPFOLD_CLIENT_SRC_METHODS_STRIPES_H_
#define WARPFOLD_CLIENT_SRC_METHODS_STRIPES_H_

#include <cstdint>
#include <functional>
#include <vector>

#include "absl/status/statusor.h"
#include "client/src/requests/outline.h"
#include "client/src/requests/row_range.h"
#include "client/src/runtime/call.h"
#include "client/src/runtime/coroutine.h"
#include "warpfold/client.h"

namespace warpfold::internal {

// How many stripes so much data deserves; 1 if it should not be cut.
int CountStripes(const ClientOptions& options, int64_t bytes);

// Stripe `index` of `count` that cover [0, length) evenly.
Interval StripeOf(int64_t length, int index, int count);

// Runs `stripe` for each index below `count`, each on its own connection and thread, and blocks
// until all have ended. They follow the deadline and stop token of `call`, and add to its progress.
// The first failure stops the others, and is returned.
absl::Status RunStripes(Call& call, int count,
                        const std::function<Coroutine<absl::Status>(Call&, int)>& stripe);

// Whether the server refused the caller's token, or refused it this call.
bool IsDenial(const absl::Status& status);

// Whether a striped call that failed so should be made again on one connection, from its first
// byte. That gives the very error of an unstriped call, or succeeds where only the stripes were at
// fault: they reached different servers, were lost in a restart, or did not fit a server together.
bool DeservesOneConnection(const absl::Status& status, const RetryPolicy& retry);

// Requests for partial states that merge into the results of a valid `request`. None if it should
// not be cut.
std::vector<Request> CutIntoStripes(const Request& request, const Outline& outline,
                                    const ClientOptions& options);

// Runs the `stripes` of `request`, and merges their states. It blocks.
Coroutine<absl::StatusOr<Reply>> ReduceStriped(Call& call, const Request& request,
                                               const Outline& outline,
                                               const std::vector<Request>& stripes);

}  // namespace warpfold::internal

#endif  // WARPFOLD_CLIENT_SRC_METHODS_STRIPES_H_
