// What the calls of one Client share.

#ifndef WARPFOLD_CLIENT_SRC_CONNECTION_H_
#define WARPFOLD_CLIENT_SRC_CONNECTION_H_

#include <atomic>
#include <cstddef>
#include <mutex>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "grpcpp/generic/generic_stub.h"
#include "warpfold/client.h"

namespace warpfold::internal {

// Thread-safe.
class Connection {
 public:
  Connection(const std::string& address, const ClientOptions& options);

  const ClientOptions& options() const { return options_; }

  // There is one for each of `options().connections`. Each connects when it is first used.
  grpc::GenericStub& stub(int channel) { return stubs_[channel]; }

  // The most requests for one ReduceBatch call: a server's default, until it is known to be lower.
  size_t max_batch_requests() const { return max_batch_requests_; }
  void set_max_batch_requests(size_t limit) { max_batch_requests_ = limit; }

  // Remembers the server process that has just stored an array.
  void NoteHolder(const std::string& instance);
  // Adds that process to a NOT_FOUND that does not come from it.
  absl::Status ExplainUnknownName(const absl::Status& status) const;

 private:
  ClientOptions options_;
  std::vector<grpc::GenericStub> stubs_;
  std::atomic<size_t> max_batch_requests_ = 4096;
  mutable std::mutex mutex_;
  std::string holder_;
};

}  // namespace warpfold::internal

#endif  // WARPFOLD_CLIENT_SRC_CONNECTION_H_
