// The library's calls, as tasks. The arguments must outlive them.

#ifndef WARPFOLD_CLIENT_SRC_METHODS_H_
#define WARPFOLD_CLIENT_SRC_METHODS_H_

#include <span>

#include "absl/status/statusor.h"
#include "client/src/call.h"
#include "client/src/task.h"
#include "warpfold/client.h"

namespace warpfold::internal {

// Whether a task for `request` may keep its thread from others for long.
bool MayBlock(const Request& request);

Task<absl::StatusOr<Reply>> Reduce(Call& call, const Request& request);
Task<BatchReply> ReduceBatch(Call& call, std::span<const Request> requests);
Task<absl::StatusOr<ServerInfo>> GetServerInfo(Call& call);
Task<absl::Status> CheckHealth(Call& call);

}  // namespace warpfold::internal

#endif  // WARPFOLD_CLIENT_SRC_METHODS_H_
