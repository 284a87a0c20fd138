// The Warpfold client. This header brings in the whole library:
//
//   absl::StatusOr<warpfold::Client> client = warpfold::Client::Connect("127.0.0.1:50051");
//   absl::StatusOr<double> sum = client->Sum(values);
//
// Later versions add fields at the end of structs, values to enums and alternatives to variants.

#ifndef WARPFOLD_CLIENT_H_
#define WARPFOLD_CLIENT_H_

#include <chrono>
#include <cstdint>
#include <functional>
#include <future>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "warpfold/array.h"     // IWYU pragma: export
#include "warpfold/request.h"   // IWYU pragma: export
#include "warpfold/resident.h"  // IWYU pragma: export
#include "warpfold/result.h"    // IWYU pragma: export
#include "warpfold/table.h"     // IWYU pragma: export

namespace warpfold {

// Where a server listens unless it is told otherwise.
inline constexpr std::string_view kDefaultAddress = "127.0.0.1:50051";

// A call is tried again only after UNAVAILABLE, only if its inputs can be sent again, and only if
// doing it twice is as good as once: so never DeleteArray, nor a request that stores a result over
// one of its inputs. The wait doubles from `initial_backoff` up to `max_backoff`, and a random part
// of up to half is taken off.
struct RetryPolicy {
  // Counts the first try, so 1 turns retries off.
  int max_attempts = 4;
  std::chrono::milliseconds initial_backoff{100};
  std::chrono::milliseconds max_backoff{5000};
};

// Certificates and keys are PEM text. The server's certificate is always checked.
struct TlsOptions {
  // The authorities to trust. If empty, the system's.
  std::string ca;
  // For mutual TLS: this client's certificate chain, and its key, which is not encrypted.
  std::string cert;
  std::string key;
  // The name that the server's certificate must have. If empty, the address's host.
  std::string server_name;
};

// gRPC metadata, such as {{"x-request-id", id}}. It travels with every RPC that a call makes.
// A key has lower-case letters, digits and characters of "-_.". A value is printable ASCII with no
// space at either end, or any bytes if its key ends in "-bin". A call may carry 3 KiB, where each
// entry counts 32 bytes more than its text. Anything else is INVALID_ARGUMENT, and so are the key
// "authorization" and the keys that gRPC or HTTP/2 keep for themselves.
using Metadata = std::map<std::string, std::string>;

struct ClientOptions {
  RetryPolicy retry;
  // If absent, the connection is in clear text. A failed handshake is UNAVAILABLE.
  std::optional<TlsOptions> tls;
  // A bearer token for every call, or empty. A server that refuses it gives UNAUTHENTICATED. No
  // status shows it.
  std::string token;
  // Without TLS, Connect refuses a token unless the address is loopback or a Unix socket. Set this
  // where something else encrypts the connection, such as a service mesh.
  bool allow_cleartext_token = false;
  // From 1 to 64. With more than one, a large upload or reduction of arrays in memory is cut into
  // stripes that travel side by side. Its outcome is the same, bit for bit. Every other call uses
  // the first connection.
  int connections = 1;
  // No stripe is smaller than about this, so a call with less than twice as much is not cut.
  int64_t min_stripe_bytes = 8 << 20;
  // Sent with every call.
  Metadata metadata = {};
};

struct Progress {
  // How much of a call's data has been sent, or for GetArray received. A retry takes back what it
  // must send again.
  int64_t done_bytes = 0;
  // Absent if a Source does not know its length.
  std::optional<int64_t> total_bytes;
};

struct CallOptions {
  // The call, retries included, fails with DEADLINE_EXCEEDED at the earlier of these. Neither they
  // nor `stop` can end a write to a frozen server's full socket; TCP gives up on that in 20
  // seconds.
  std::optional<std::chrono::nanoseconds> timeout;
  std::optional<std::chrono::system_clock::time_point> deadline;
  // A stop request, from any thread, makes the call fail with CANCELLED.
  std::stop_token stop;
  // Called after each message of data: on the caller's thread for a blocking call, and under the
  // rules for `done` for an asynchronous one. A striped call makes one such call at a time, from
  // any of its threads.
  std::function<void(const Progress&)> progress;
  // Sent beside the client's metadata. Where both have a key, this value replaces the client's.
  Metadata metadata = {};
};

struct ServerInfo {
  // The sizes of the server's pools, and the bounds on a request.
  struct Limits {
    int64_t max_message_bytes = 0;
    int64_t max_batch_requests = 0;
    int64_t max_rank = 0;
    int64_t streams = 0;
    int64_t pinned_bytes = 0;
    // What all requests together may take for groups' states and results, for merges, and for input
    // that is held.
    int64_t memory_bytes = 0;
    // Beyond these three the server is full for now, and a new call is UNAVAILABLE.
    int64_t max_queued_requests = 0;
    int64_t max_calls = 0;
    int64_t max_bytes_in_flight = 0;
    // The most values of one operation's result.
    int64_t max_groups = 0;
    // How long a stream may wait for its caller; 0 if there is no limit.
    double idle_seconds = 0;
    // The quota of the resident arrays, and how many there may be.
    int64_t store_bytes = 0;
    int64_t max_arrays = 0;
  };

  std::string version;
  // Names the server process; it changes at each start.
  std::string instance;
  // "cuda" or "cpu".
  std::string backend;
  std::string device;
  int64_t device_memory_bytes = 0;
  // The operations that both the server and this library know.
  std::vector<Op> ops;
  Limits limits;
  // Whether it has a data root, so that an input may be a ServerFile.
  bool reads_files = false;
};

// The outcome of each request of a batch, in order.
using BatchReply = std::vector<absl::StatusOr<Reply>>;

// Takes the next bytes of a stream. An error becomes the call's status.
using ByteWriter = std::function<absl::Status(std::span<const std::byte>)>;

// The connections to one server, shared with no other Client. Any number of threads may call it at
// once. Calls send large arrays straight from the caller's memory, and no longer refer to it once
// they have ended, whatever their status. Callbacks and Sources must not throw.
class Client {
 public:
  // `address` is HOST:PORT, unix:PATH or any other gRPC target. The connection is made at the first
  // call, and again whenever it is lost.
  static absl::StatusOr<Client> Connect(std::string_view address,
                                        const ClientOptions& options = {});

  // Waits for the asynchronous calls in flight, so it must not run in one of their callbacks.
  ~Client();
  Client(Client&& other) noexcept;
  Client& operator=(Client&& other) noexcept;

  // The exact sum, rounded once to a double, whatever the element type.
  absl::StatusOr<double> Sum(Input array, const CallOptions& options = {}) const;

  // The same for each group, in the result's C order. Sums(values, ByKeys{keys}) is a scatter-add.
  absl::StatusOr<std::vector<double>> Sums(Input array, Grouping grouping,
                                           const CallOptions& options = {}) const;

  // Runs one request: in one message if its data and its results are each at most 1 MiB, and
  // otherwise as a stream.
  absl::StatusOr<Reply> Reduce(const Request& request, const CallOptions& options = {}) const;

  // Runs any number of independent requests. Small ones share messages, large ones are streamed,
  // and a bad one fails alone. `options` covers the whole batch.
  BatchReply ReduceBatch(std::span<const Request> requests, const CallOptions& options = {}) const;

  // These return at once. The inputs' data must stay alive until `done` is called or the future is
  // ready. `done` is called exactly once, on a thread of this Client. It may start other calls, but
  // it must not block, since all calls on arrays in memory share that thread. A call that reads a
  // Source, scans over 1 MiB of keys for their largest, or is striped, has a thread to itself.
  void ReduceAsync(Request request, CallOptions options,
                   std::function<void(absl::StatusOr<Reply>)> done) const;
  std::future<absl::StatusOr<Reply>> ReduceAsync(Request request, CallOptions options = {}) const;
  void ReduceBatchAsync(std::vector<Request> requests, CallOptions options,
                        std::function<void(BatchReply)> done) const;
  std::future<BatchReply> ReduceBatchAsync(std::vector<Request> requests,
                                           CallOptions options = {}) const;

  // Combines the states of a whole array's parts, from any servers and in any order, into the very
  // results of one request for the whole.
  absl::StatusOr<Reply> Merge(std::span<const State> states, const MergeOutput& output = {},
                              const CallOptions& options = {}) const;

  // Makes an input of any kind resident under `name`. It is atomic: until it succeeds the name
  // keeps its old array, and calls that are using that one never see the new. A full store gives
  // RESOURCE_EXHAUSTED.
  absl::StatusOr<ArrayInfo> PutArray(std::string_view name, const Input& array,
                                     const PutOptions& put = {},
                                     const CallOptions& options = {}) const;

  // Each of these four gives NOT_FOUND for an unknown name.
  absl::StatusOr<Array> GetArray(std::string_view name, const CallOptions& options = {}) const;
  absl::Status GetArray(std::string_view name, Sink& sink, const CallOptions& options = {}) const;
  absl::StatusOr<ArrayInfo> GetArrayInfo(std::string_view name,
                                         const CallOptions& options = {}) const;
  absl::Status DeleteArray(std::string_view name, const CallOptions& options = {}) const;

  // Keeps a table under `name`, or appends rows to one: all of them, or none. `arrow` is the bytes
  // of an Arrow IPC stream, in memory or from a Source. DeleteArray also removes a table.
  absl::StatusOr<TableInfo> PutTable(std::string_view name, const Input& arrow,
                                     const PutTableOptions& put = {},
                                     const CallOptions& options = {}) const;
  absl::StatusOr<TableInfo> PutTable(std::string_view name, const ServerParquet& file,
                                     const PutTableOptions& put = {},
                                     const CallOptions& options = {}) const;

  // Each of these three gives NOT_FOUND for an unknown name. GetTable writes an Arrow IPC stream.
  absl::StatusOr<QueryReply> Query(std::string_view table, const TableQuery& query,
                                   const CallOptions& options = {}) const;
  absl::StatusOr<TableInfo> GetTable(std::string_view name, const ByteWriter& write,
                                     const CallOptions& options = {}) const;
  absl::StatusOr<TableInfo> GetTableInfo(std::string_view name,
                                         const CallOptions& options = {}) const;

  // Every resident array and table whose name starts with `prefix`.
  absl::StatusOr<ArrayList> ListArrays(std::string_view prefix = "",
                                       const CallOptions& options = {}) const;

  absl::StatusOr<ServerInfo> GetServerInfo(const CallOptions& options = {}) const;

  // OK if the standard health service says SERVING, and UNAVAILABLE for any other answer.
  absl::Status CheckHealth(const CallOptions& options = {}) const;

 private:
  struct Impl;
  explicit Client(std::unique_ptr<Impl> impl);

  std::unique_ptr<Impl> impl_;
};

}  // namespace warpfold

#endif  // WARPFOLD_CLIENT_H_
