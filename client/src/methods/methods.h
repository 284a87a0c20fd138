// The library's calls, as coroutines. The arguments must outlive them.

#ifndef WARPFOLD_CLIENT_SRC_METHODS_METHODS_H_
#define WARPFOLD_CLIENT_SRC_METHODS_METHODS_H_

#include <memory>
#include <span>
#include <string_view>

#include "absl/status/statusor.h"
#include "client/src/requests/outline.h"
#include "client/src/runtime/call.h"
#include "client/src/runtime/coroutine.h"
#include "warpfold/client.h"

namespace warpfold::internal {

// A request that is valid, and ready to be sent.
struct Admitted {
  const Request& request() const { return sliced ? *sliced : *given; }

  const Request* given;
  // With its row range applied, where that can be done here.
  std::unique_ptr<Request> sliced;
  Outline outline;
};

absl::StatusOr<Admitted> Admit(const Call& call, const Request& request);

// Whether a coroutine for `request` may keep its thread from others for long.
bool MayBlock(const Request& request, const ClientOptions& options);

bool FitsOneMessage(const Admitted& admitted);

// False if the request stores a result over one of its inputs.
bool MayRepeat(const Request& request);

// Notes where a request's results were stored, or explains a name that the server does not know.
absl::StatusOr<Reply> Conclude(Call& call, const Request& request, absl::StatusOr<Reply> reply);

Coroutine<absl::StatusOr<Reply>> Reduce(Call& call, const Request& request);
// In one message, in stripes or in a stream, whichever suits. The caller concludes it.
Coroutine<absl::StatusOr<Reply>> ReduceAlone(Call& call, const Admitted& admitted);
Coroutine<absl::StatusOr<Reply>> ReduceStreamed(Call& call, const Request& request,
                                                const Outline& outline);
Coroutine<BatchReply> ReduceBatch(Call& call, std::span<const Request> requests);
Coroutine<absl::StatusOr<Reply>> Merge(Call& call, std::span<const State> states,
                                       const MergeOutput& output);

Coroutine<absl::StatusOr<ArrayInfo>> PutArray(Call& call, std::string_view name, const Input& array,
                                              const PutOptions& options);
// With no sink, it asks for the description alone.
Coroutine<absl::StatusOr<ArrayInfo>> GetArray(Call& call, std::string_view name, Sink* sink);
Coroutine<absl::StatusOr<ArrayList>> ListArrays(Call& call, std::string_view prefix);
Coroutine<absl::Status> DeleteArray(Call& call, std::string_view name);

// With a path, `arrow` is empty.
Coroutine<absl::StatusOr<TableInfo>> PutTable(Call& call, std::string_view name, const Input& arrow,
                                              std::string_view parquet_path,
                                              const PutTableOptions& options);
// With no writer, it asks for the description alone.
Coroutine<absl::StatusOr<TableInfo>> GetTable(Call& call, std::string_view name,
                                              const ByteWriter& write);
Coroutine<absl::StatusOr<QueryReply>> QueryTable(Call& call, std::string_view name,
                                                 const TableQuery& query);

Coroutine<absl::StatusOr<ServerInfo>> GetServerInfo(Call& call);
Coroutine<absl::Status> CheckHealth(Call& call);

}  // namespace warpfold::internal

#endif  // WARPFOLD_CLIENT_SRC_METHODS_METHODS_H_
