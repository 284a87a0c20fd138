// Times sums from the C++ client to the reply, on loopback TCP, against a gRPC server that does no
// work, and a pinned copy. It runs the warpfold-server beside it, which follows WARPFOLD_BACKEND
// and its other variables. At full size it needs 13 GiB of memory, and 4 GiB in TMPDIR.

#ifndef WARPFOLD_BENCH_SERVICE_ROWS_H_
#define WARPFOLD_BENCH_SERVICE_ROWS_H_

#include <cstdint>
#include <string_view>

namespace warpfold::bench {

// With this flag alone, service_bench is the server that does no work.
inline constexpr std::string_view kServeBaseline = "--serve-baseline";

enum class Caller : uint8_t {
  kTuned,    // Its process has the server's allocator and settings, and it never retries.
  kShipped,  // It links the client library alone, with the default options.
};

void RunServiceRows(Caller caller, int argc, char** argv);

}  // namespace warpfold::bench

#endif  // WARPFOLD_BENCH_SERVICE_ROWS_H_
