// What a server counts, for Prometheus. No label holds a caller's text.

#ifndef WARPFOLD_SERVER_RPC_METRICS_H_
#define WARPFOLD_SERVER_RPC_METRICS_H_

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/status.h"
#include "server/engine/engine.h"

namespace warpfold::rpc {

enum class Method : uint8_t {
  kReduce,
  kReduceBatch,
  kReduceStream,
  kMerge,
  kPutArray,
  kGetArray,
  kListArrays,
  kDeleteArray,
  kPutTable,
  kGetTable,
  kQueryTable,
  kGetServerInfo,
};

// As in the service's definition.
const char* NameOf(Method method);

// What the open calls hold.
struct Usage {
  int64_t calls = 0;
  int64_t bytes = 0;
};

// Thread-safe. Counting looks up no label, and allocates nothing.
class Metrics {
 public:
  // The engine must outlive any Render().
  explicit Metrics(const engine::Engine& engine);
  ~Metrics();

  void CountCall(Method method, absl::StatusCode code, std::chrono::duration<double> time,
                 const engine::Execution& execution);
  void CountReceived(Method method, int64_t bytes);
  void CountSent(Method method, int64_t bytes);

  // In Prometheus's text format.
  std::string Render(const Usage& usage, bool serving) const;

 private:
  struct Series;

  const engine::Engine& engine_;
  std::unique_ptr<Series> series_;
};

}  // namespace warpfold::rpc

#endif  // WARPFOLD_SERVER_RPC_METRICS_H_
