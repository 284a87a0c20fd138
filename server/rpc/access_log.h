// A line in the log for each call: who made it, what it named, and how it ended.

#ifndef WARPFOLD_SERVER_RPC_ACCESS_LOG_H_
#define WARPFOLD_SERVER_RPC_ACCESS_LOG_H_

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "server/engine/request.h"
#include "server/engine/store/array_store.h"
#include "server/rpc/metrics.h"

namespace grpc {
class ServerContextBase;
}

namespace warpfold::rpc {

// Which calls get a line. A change is a call that asks to store or delete, whether or not it does.
enum class AccessLog : uint8_t { kOff, kChanges, kAll };

// The names that a call uses. It keeps every name that the call could write. Of the others, and of
// the arrays and the files that it reads, it keeps the first kMostListed. Not thread-safe.
class Touched {
 public:
  static constexpr size_t kMostListed = 32;

  void Read(std::string_view name) { List(reads_, name); }
  void ReadFile(std::string_view path) { List(files_, path); }
  void Write(const engine::ArrayStore& store, const std::string& name);

  // For a put that does not simply replace its name. The text must last.
  void set_step(const char* step) { step_ = step; }

  void Note(const engine::Input& input);
  void Note(const engine::ArrayStore& store, const std::optional<engine::StoreAs>& as);
  void Note(const engine::ArrayStore& store, const engine::Request& request);

  // For a batch, whose status does not tell.
  void CountFailedRequest() { ++failed_; }

  bool changes() const { return !writes_.empty(); }

 private:
  friend struct Access;

  void List(std::vector<std::string>& names, std::string_view name);

  std::vector<std::string> reads_;
  std::vector<std::string> files_;
  std::vector<std::string> writes_;
  const char* step_ = nullptr;
  int64_t unlisted_ = 0;
  int64_t failed_ = 0;
};

// A call that has ended.
struct Access {
  void Log(const grpc::ServerContextBase& context, const Touched& touched) const;

  std::string_view token;  // Its name; empty if the call had none that counts.
  Method method;
  absl::StatusCode code;
  int64_t received_bytes;
  int64_t sent_bytes;
  std::chrono::duration<double> time;
};

// For an array or a table whose time to live has ended.
void LogExpiry(std::string_view name);

}  // namespace warpfold::rpc

#endif  // WARPFOLD_SERVER_RPC_ACCESS_LOG_H_
