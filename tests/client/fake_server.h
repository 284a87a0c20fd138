// A server that records its calls and fails on request.

#ifndef WARPFOLD_TESTS_CLIENT_FAKE_SERVER_H_
#define WARPFOLD_TESTS_CLIENT_FAKE_SERVER_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"

namespace warpfold::test {

// It listens on a free port of 127.0.0.1. It answers every operation with the sum of the bytes that
// it was sent, as a double, and a put with their number. The states that it gives mean nothing.
class FakeServer {
 public:
  struct Call {
    // "Reduce", "ReduceStream" and so on.
    std::string method;
    // The caller's address and port.
    std::string peer;
    int64_t requests = 1;
    int64_t messages = 1;
    int64_t largest_message = 0;
    // Whether the caller ended its messages in good order.
    bool complete = true;
    // Without what gRPC itself adds.
    std::multimap<std::string, std::string> metadata = {};
  };

  // The hooks get a number that counts from 0, and an error from them is the answer.
  struct Options {
    // Runs for each call: for a stream, after its first chunk.
    std::function<absl::Status(int)> on_call;
    // Runs for each request of a batch.
    std::function<absl::Status(int)> on_batch_request;
    // Makes the calls that pass `on_call` wait until Release().
    bool hold = false;
    bool omit_results = false;
    bool serving = true;
  };

  explicit FakeServer(Options options);
  ~FakeServer();

  const std::string& address() const;
  // Waits until `count` calls have reached `on_call`.
  void AwaitCalls(int count) const;
  void Release();
  // The calls that have been answered. It first waits for those that have begun.
  std::vector<Call> Calls() const;

 private:
  class Service;
  std::unique_ptr<Service> service_;
};

}  // namespace warpfold::test

#endif  // WARPFOLD_TESTS_CLIENT_FAKE_SERVER_H_
