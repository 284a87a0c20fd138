// What gRPC costs by itself: an ordinary client of a server that does no work. It builds a message
// once and sends it again and again, so neither side pays for anything but gRPC and Protobuf.

#ifndef WARPFOLD_BENCH_SERVICE_BASELINE_CLIENT_H_
#define WARPFOLD_BENCH_SERVICE_BASELINE_CLIENT_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

namespace warpfold::bench {

// One connection. Its methods check every reply, and end the program at a wrong one.
class BaselineClient {
 public:
  // Every echo call carries `payload`.
  BaselineClient(const std::string& address, std::span<const std::byte> payload);
  ~BaselineClient();

  // Makes one blocking call.
  void Echo() const;
  // Makes `rounds` calls, one after another, in each of `in_flight` chains.
  void EchoChains(int in_flight, int rounds) const;
  // Streams as many bytes as `data` has, in chunks of the client library's size.
  void Sink(std::span<const std::byte> data) const;

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace warpfold::bench

#endif  // WARPFOLD_BENCH_SERVICE_BASELINE_CLIENT_H_
