#include "server/rpc/tuning.h"

#include <grpcpp/server_builder.h>
#include <grpcpp/version_info.h>

#include "absl/synchronization/mutex.h"
#include "server/rpc/limits.h"

// A stream's window is fixed at one message's limit. gRPC's bandwidth probe would take a busy
// server for a long network path, and widen it until 32 MiB wait unread for each stream.
//
// A current gRPC needs only the probe turned off. But then 1.51, which Debian and Ubuntu ship,
// leaves the connection's window at 64 KiB, and each chunk costs two round trips. So there the
// probe stays on, and its answer is replaced through a hook that gRPC exports but has no header
// for.
#if GRPC_CPP_VERSION_MAJOR == 1 && GRPC_CPP_VERSION_MINOR == 51
#define WARPFOLD_WINDOW_HOOK 1

namespace grpc_core::chttp2 {

class TestOnlyTransportTargetWindowEstimatesMocker {
 public:
  virtual ~TestOnlyTransportTargetWindowEstimatesMocker() = default;
  virtual double ComputeNextTargetInitialWindowSizeFromPeriodicUpdate(double current) = 0;
};

// Weak, so that a build of gRPC that hides it still links.
[[gnu::weak]] extern TestOnlyTransportTargetWindowEstimatesMocker*
    g_test_only_transport_target_window_estimates_mocker;

}  // namespace grpc_core::chttp2
#endif

namespace warpfold::rpc {
namespace {

constexpr int kWindowBytes = kMaxMessageBytes;
constexpr bool kNeedsProbe = GRPC_CPP_VERSION_MAJOR == 1 && GRPC_CPP_VERSION_MINOR < 83;

void OverruleProbe() {
#ifdef WARPFOLD_WINDOW_HOOK
  struct FixedWindow final : grpc_core::chttp2::TestOnlyTransportTargetWindowEstimatesMocker {
    double ComputeNextTargetInitialWindowSizeFromPeriodicUpdate(double /*current*/) override {
      return kWindowBytes;
    }
  };
  auto** const hook = &grpc_core::chttp2::g_test_only_transport_target_window_estimates_mocker;
  if (hook != nullptr) *hook = new FixedWindow();  // gRPC's threads may outlive main().
#endif
}

}  // namespace

void TuneProcess() {
  OverruleProbe();
  // Debian's Abseil looks for deadlocks at each of gRPC's locks, under one lock for all threads.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
}

void TuneTransport(grpc::ServerBuilder& builder) {
  builder.SetMaxReceiveMessageSize(kMaxMessageBytes);
  // A chunk should arrive in one frame and few reads, with no wait for the window to open.
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_FRAME_SIZE, kMaxMessageBytes);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, kWindowBytes);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_BDP_PROBE, kNeedsProbe ? 1 : 0);
  builder.AddChannelArgument(GRPC_ARG_TCP_READ_CHUNK_SIZE, 1 << 20);
  builder.AddChannelArgument(GRPC_ARG_TCP_MAX_READ_CHUNK_SIZE, kMaxMessageBytes);
}

}  // namespace warpfold::rpc
