// A command's dealings with its server.

#ifndef WARPFOLD_CLIENT_CLI_SESSION_H_
#define WARPFOLD_CLIENT_CLI_SESSION_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/flags.h"
#include "client/cli/input_array.h"
#include "client/cli/private_server.h"
#include "warpfold/client.h"

namespace warpfold::cli {

// It keeps --timeout, and shows progress. End it before printing results, since their reader may
// take any time.
class Session {
 public:
  enum class Server : uint8_t {
    // At the given address, or else the default one.
    kShared,
    // The same if there is an address or a resident input, and otherwise a private one.
    kAny,
  };

  // What the requests cost on the CPU back end, for each byte of their inputs.
  enum class Work : uint8_t {
    // One pass over whole arrays, which every core shares.
    kLight,
    // Groups or order statistics.
    kHeavy,
  };

  // Starts the clock. `flags` must outlive the session.
  static absl::StatusOr<std::unique_ptr<Session>> Begin(const Flags& flags);

  // Call it once, before the methods below. It describes the resident arrays, and changes the
  // inputs of others to the fastest kind that this server takes.
  absl::Status Connect(Server server, std::span<InputArray* const> arrays = {},
                       Work work = Work::kLight);

  // In place of that, for a query on a file of this size, which will be put under a name that
  // nothing has. If the shared server would not allow that, it starts a private one.
  absl::Status ConnectForTable(const std::string& unused_name, int64_t file_bytes);

  const Client& client() const { return *client_; }
  const CallOptions& options() const { return options_; }

  // Shows the progress of the calls from here on. Connect does so if it has arrays.
  void ShowProgressOf(std::optional<int64_t> total_bytes);

  // Names the server in an error that is its fault. The status of every call passes through it,
  // since it also fails if a mapped file has changed.
  absl::Status Explain(const absl::Status& status) const;

  // For an unknown name, it suggests another.
  absl::StatusOr<ArrayInfo> FindResident(const std::string& name) const;

  // Adds such a suggestion to a NOT_FOUND, and passes any other status on.
  absl::Status SuggestOtherName(const std::string& name, const absl::Status& status) const;

  // Gives a resident array a source, by way of a temporary file. It does nothing to others.
  absl::Status Download(InputArray& array) const;

  // Fails as a whole only by the server's fault. Small requests travel as batches. It may read the
  // sources of different requests on different threads.
  absl::StatusOr<BatchReply> ReduceAll(std::span<const Request> requests);

 private:
  explicit Session(const Flags& flags) : flags_(flags) {}

  absl::Status ConnectShared();
  absl::Status ConnectPrivate(std::span<InputArray* const> arrays, Work work);
  absl::Status StartPrivate(PrivateServer::Options options, std::optional<int64_t> bytes,
                            Work work);
  absl::Status OfferFiles(std::span<InputArray* const> arrays) const;
  void MapFiles(std::span<InputArray* const> arrays);
  absl::Status CheckMappedFiles() const;
  void StopIfMappedFilesChange();
  int64_t BytesReadByServer() const { return server_ ? server_->BytesRead() : 0; }

  const Flags& flags_;
  std::optional<std::string> address_;
  int connections_ = 1;
  std::stop_source stop_;
  CallOptions options_;
  std::vector<std::shared_ptr<formats::File>> mapped_;
  std::jthread watchdog_;
  std::string server_name_;
  std::unique_ptr<PrivateServer> server_;
  std::optional<Client> client_;
  // Further connections to a private server, for requests that are sent side by side.
  std::vector<Client> more_clients_;
  // The bytes done are the sum of these and BytesReadByServer().
  std::atomic<int64_t> earlier_bytes_ = 0;
  std::atomic<int64_t> sent_bytes_ = 0;
  std::jthread progress_;
};

}  // namespace warpfold::cli

#endif  // WARPFOLD_CLIENT_CLI_SESSION_H_
