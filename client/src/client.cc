#include "warpfold/client.h"

#include <algorithm>
#include <utility>

#include "client/src/metadata.h"
#include "client/src/methods/methods.h"
#include "client/src/runtime/call.h"
#include "client/src/runtime/event_loop.h"
#include "client/src/security.h"
#include "client/src/status.h"
#include "client/src/wire/result_joiner.h"

namespace warpfold {

using internal::Call;
using internal::Coroutine;

namespace {

constexpr int kMaxConnections = 64;

// Keeps an array in memory.
class ArraySink final : public Sink {
 public:
  explicit ArraySink(Array& array) : array_(&array) {}

  absl::Status Begin(const ArrayInfo& info) override {
    // The size is only the server's claim, so the room for more than this grows as the data comes.
    constexpr int64_t kMaxReserved = 1 << 30;
    array_->info = info;
    array_->bytes.reserve(std::min(info.bytes, kMaxReserved));
    return absl::OkStatus();
  }

  absl::Status Write(std::span<const std::byte> bytes) override {
    array_->bytes.insert(array_->bytes.end(), bytes.begin(), bytes.end());
    return absl::OkStatus();
  }

  absl::Status WriteValidity(std::span<const std::byte> bytes) override {
    for (const std::byte byte : bytes) array_->valid.push_back(std::to_integer<uint8_t>(byte));
    return absl::OkStatus();
  }

 private:
  Array* array_;
};

// An asynchronous call, as an AsyncRunner::Job. `method` makes its coroutine from a Call.
template <typename T, typename Method>
struct AsyncCall {
  Coroutine<bool> operator()(grpc::CompletionQueue& queue) {
    Call call(*connection, queue, options, start);
    T result = co_await method(call);
    done(std::move(result));
    co_return true;
  }

  internal::Connection* connection;
  CallOptions options;
  Call::Clock::time_point start;
  Method method;
  std::function<void(T)> done;
};

// A future, and the callback that makes it ready.
template <typename T>
std::pair<std::future<T>, std::function<void(T)>> MakeFuture() {
  auto promise = std::make_shared<std::promise<T>>();
  return {promise->get_future(), [promise](T value) { promise->set_value(std::move(value)); }};
}

}  // namespace

struct Client::Impl {
  Impl(const std::string& address, const ClientOptions& options) : connection(address, options) {}

  template <typename Method>
  auto Run(const CallOptions& options, Method method) {
    internal::EventQueue queue;
    Call call(connection, queue.get(), options, Call::Clock::now());
    return queue.Run(method(call));
  }

  template <typename T, typename Method>
  void Start(CallOptions options, bool may_block, Method method, std::function<void(T)> done) {
    AsyncCall<T, Method> job = {&connection, std::move(options), Call::Clock::now(),
                                std::move(method), std::move(done)};
    if (may_block) {
      async_runner.PostBlocking(std::move(job));
    } else {
      async_runner.Post(std::move(job));
    }
  }

  internal::Connection connection;
  internal::AsyncRunner async_runner;
};

absl::StatusOr<Client> Client::Connect(std::string_view address, const ClientOptions& options) {
  if (address.empty()) return internal::Invalid("the server's address is empty");
  if (address.starts_with("http://") || address.starts_with("https://")) {
    return internal::Invalid("'{}' is a URL; a server's address is HOST:PORT or unix:PATH",
                             address);
  }
  const RetryPolicy& retry = options.retry;
  if (retry.max_attempts < 1 || std::min(retry.initial_backoff, retry.max_backoff).count() < 0) {
    return internal::Invalid("a retry policy needs at least one attempt, and no negative backoff");
  }
  if (options.connections < 1 || options.connections > kMaxConnections) {
    return internal::Invalid("a client has 1 to {} connections, not {}", kMaxConnections,
                             options.connections);
  }
  if (options.min_stripe_bytes < 1) {
    return internal::Invalid("a stripe has 1 byte or more, not {}", options.min_stripe_bytes);
  }
  WARPFOLD_RETURN_IF_ERROR(internal::CheckSecurity(address, options));
  WARPFOLD_RETURN_IF_ERROR(internal::CheckMetadata(options.metadata));
  return Client(std::make_unique<Impl>(std::string(address), options));
}

Client::Client(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}

Client::~Client() {
  // Callbacks may start further calls, so they must end while `impl_` is whole.
  if (impl_) impl_->async_runner.WaitUntilIdle();
}

Client::Client(Client&& other) noexcept = default;

Client& Client::operator=(Client&& other) noexcept {
  if (impl_) impl_->async_runner.WaitUntilIdle();
  impl_ = std::move(other.impl_);
  return *this;
}

absl::StatusOr<double> Client::Sum(Input array, const CallOptions& options) const {
  const Request request = {.ops = {Op::kSum}, .a = std::move(array), .options = {.as_float = true}};
  WARPFOLD_ASSIGN_OR_RETURN(const Reply reply, Reduce(request, options));
  return reply.Get<double>(Op::kSum);
}

absl::StatusOr<std::vector<double>> Client::Sums(Input array, Grouping grouping,
                                                 const CallOptions& options) const {
  const Request request = {.ops = {Op::kSum},
                           .a = std::move(array),
                           .grouping = std::move(grouping),
                           .options = {.as_float = true}};
  WARPFOLD_ASSIGN_OR_RETURN(Reply reply, Reduce(request, options));
  if (reply.results[0].dtype() != DType::kF64) return internal::Malformed("its sums are not f64");
  return std::move(reply.results[0]).TakeValues<double>();
}

absl::StatusOr<Reply> Client::Reduce(const Request& request, const CallOptions& options) const {
  return impl_->Run(options, [&](Call& call) { return internal::Reduce(call, request); });
}

BatchReply Client::ReduceBatch(std::span<const Request> requests,
                               const CallOptions& options) const {
  return impl_->Run(options, [&](Call& call) { return internal::ReduceBatch(call, requests); });
}

void Client::ReduceAsync(Request request, CallOptions options,
                         std::function<void(absl::StatusOr<Reply>)> done) const {
  const bool may_block = internal::MayBlock(request, impl_->connection.options());
  impl_->Start(
      std::move(options), may_block,
      [request = std::move(request)](Call& call) { return internal::Reduce(call, request); },
      std::move(done));
}

std::future<absl::StatusOr<Reply>> Client::ReduceAsync(Request request, CallOptions options) const {
  auto [future, done] = MakeFuture<absl::StatusOr<Reply>>();
  ReduceAsync(std::move(request), std::move(options), std::move(done));
  return std::move(future);
}

void Client::ReduceBatchAsync(std::vector<Request> requests, CallOptions options,
                              std::function<void(BatchReply)> done) const {
  const bool may_block = std::ranges::any_of(requests, [this](const Request& request) {
    return internal::MayBlock(request, impl_->connection.options());
  });
  impl_->Start(
      std::move(options), may_block,
      [requests = std::move(requests)](Call& call) {
        return internal::ReduceBatch(call, requests);
      },
      std::move(done));
}

std::future<BatchReply> Client::ReduceBatchAsync(std::vector<Request> requests,
                                                 CallOptions options) const {
  auto [future, done] = MakeFuture<BatchReply>();
  ReduceBatchAsync(std::move(requests), std::move(options), std::move(done));
  return std::move(future);
}

absl::StatusOr<Reply> Client::Merge(std::span<const State> states, const MergeOutput& output,
                                    const CallOptions& options) const {
  return impl_->Run(options, [&](Call& call) { return internal::Merge(call, states, output); });
}

absl::StatusOr<ArrayInfo> Client::PutArray(std::string_view name, const Input& array,
                                           const PutOptions& put,
                                           const CallOptions& options) const {
  return impl_->Run(options,
                    [&](Call& call) { return internal::PutArray(call, name, array, put); });
}

absl::StatusOr<Array> Client::GetArray(std::string_view name, const CallOptions& options) const {
  Array array;
  ArraySink sink(array);
  WARPFOLD_RETURN_IF_ERROR(GetArray(name, sink, options));
  return array;
}

absl::Status Client::GetArray(std::string_view name, Sink& sink, const CallOptions& options) const {
  return impl_->Run(options, [&](Call& call) { return internal::GetArray(call, name, &sink); })
      .status();
}

absl::StatusOr<ArrayInfo> Client::GetArrayInfo(std::string_view name,
                                               const CallOptions& options) const {
  return impl_->Run(options, [&](Call& call) { return internal::GetArray(call, name, nullptr); });
}

absl::Status Client::DeleteArray(std::string_view name, const CallOptions& options) const {
  return impl_->Run(options, [&](Call& call) { return internal::DeleteArray(call, name); });
}

absl::StatusOr<TableInfo> Client::PutTable(std::string_view name, const Input& arrow,
                                           const PutTableOptions& put,
                                           const CallOptions& options) const {
  return impl_->Run(options,
                    [&](Call& call) { return internal::PutTable(call, name, arrow, "", put); });
}

absl::StatusOr<TableInfo> Client::PutTable(std::string_view name, const ServerParquet& file,
                                           const PutTableOptions& put,
                                           const CallOptions& options) const {
  if (file.path.empty()) return internal::Invalid("the Parquet file's path is empty");
  const Input nothing = std::span<const uint8_t>();
  return impl_->Run(
      options, [&](Call& call) { return internal::PutTable(call, name, nothing, file.path, put); });
}

absl::StatusOr<QueryReply> Client::Query(std::string_view table, const TableQuery& query,
                                         const CallOptions& options) const {
  return impl_->Run(options, [&](Call& call) { return internal::QueryTable(call, table, query); });
}

absl::StatusOr<TableInfo> Client::GetTable(std::string_view name, const ByteWriter& write,
                                           const CallOptions& options) const {
  return impl_->Run(options, [&](Call& call) { return internal::GetTable(call, name, write); });
}

absl::StatusOr<TableInfo> Client::GetTableInfo(std::string_view name,
                                               const CallOptions& options) const {
  return GetTable(name, nullptr, options);
}

absl::StatusOr<ArrayList> Client::ListArrays(std::string_view prefix,
                                             const CallOptions& options) const {
  return impl_->Run(options, [&](Call& call) { return internal::ListArrays(call, prefix); });
}

absl::StatusOr<ServerInfo> Client::GetServerInfo(const CallOptions& options) const {
  return impl_->Run(options, internal::GetServerInfo);
}

absl::Status Client::CheckHealth(const CallOptions& options) const {
  return impl_->Run(options, internal::CheckHealth);
}

}  // namespace warpfold
