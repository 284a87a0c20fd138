// What a server refuses. docs/operations.md explains each limit, under the flag that sets it.

#ifndef WARPFOLD_SERVER_RPC_LIMITS_H_
#define WARPFOLD_SERVER_RPC_LIMITS_H_

#include <chrono>
#include <cstdint>

#include "server/engine/request.h"
#include "server/engine/scheduling/patience.h"

namespace warpfold::rpc {

// gRPC's default, in both directions, so that a stock client works.
inline constexpr int kMaxMessageBytes = 4 << 20;
inline constexpr int kMaxBatchRequests = 4096;

struct Limits {
  int max_calls = 2048;
  int max_queued_requests = 1024;
  int64_t max_bytes_in_flight = int64_t{2} << 30;
  int max_batch_requests = kMaxBatchRequests;
  engine::RequestLimits request;
  std::chrono::milliseconds idle = std::chrono::seconds(60);  // 0 is no limit.
  engine::Patience patience;                                  // It holds only if `idle` does.

  // gRPC enforces these.
  int max_calls_per_connection = 256;
  int64_t transport_bytes = int64_t{2} << 30;
};

}  // namespace warpfold::rpc

#endif  // WARPFOLD_SERVER_RPC_LIMITS_H_
