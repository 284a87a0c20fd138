// warpfold info and health.

#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include "absl/strings/str_join.h"
#include "client/cli/commands.h"
#include "client/cli/operations.h"
#include "client/cli/session.h"
#include "client/cli/text.h"
#include "client/src/status.h"

namespace warpfold::cli {
namespace {

absl::StatusOr<ServerInfo> GetInfo(const Flags& flags) {
  WARPFOLD_TRY_ASSIGN(const std::unique_ptr<Session> session, Session::Begin(flags));
  WARPFOLD_TRY(session->Connect(Session::Server::kShared));
  absl::StatusOr<ServerInfo> info = session->client().GetServerInfo(session->options());
  WARPFOLD_TRY(session->Explain(info.status()));
  return info;
}

absl::Status CheckHealth(const Flags& flags) {
  WARPFOLD_TRY_ASSIGN(const std::unique_ptr<Session> session, Session::Begin(flags));
  WARPFOLD_TRY(session->Connect(Session::Server::kShared));
  return session->Explain(session->client().CheckHealth(session->options()));
}

Fields FieldsOf(const ServerInfo::Limits& limits) {
  return {{"max_message_bytes", std::to_string(limits.max_message_bytes)},
          {"max_batch_requests", std::to_string(limits.max_batch_requests)},
          {"max_rank", std::to_string(limits.max_rank)},
          {"streams", std::to_string(limits.streams)},
          {"pinned_bytes", std::to_string(limits.pinned_bytes)},
          {"memory_bytes", std::to_string(limits.memory_bytes)},
          {"store_bytes", std::to_string(limits.store_bytes)},
          {"max_arrays", std::to_string(limits.max_arrays)},
          {"max_queued_requests", std::to_string(limits.max_queued_requests)},
          {"max_calls", std::to_string(limits.max_calls)},
          {"max_bytes_in_flight", std::to_string(limits.max_bytes_in_flight)},
          {"max_groups", std::to_string(limits.max_groups)},
          {"idle_seconds", FormatValue(limits.idle_seconds)}};
}

std::string FormatInfo(const ServerInfo& info, bool json) {
  std::vector<std::string> ops;
  for (const Op op : NamedOps()) {
    if (std::ranges::count(info.ops, op) > 0) ops.emplace_back(Name(op));
  }
  const auto format = json ? JsonValue : FormatValue;
  Fields fields = {{"version", format(info.version)},
                   {"instance", format(info.instance)},
                   {"backend", format(info.backend)},
                   {"device", format(info.device)},
                   {"device_memory_bytes", format(info.device_memory_bytes)},
                   {"reads_files", format(info.reads_files)}};
  const Fields limits = FieldsOf(info.limits);
  if (json) {
    fields.emplace_back("limits", JsonObject(limits));
    fields.emplace_back("operations", JsonStrings(ops));
    return JsonObject(fields) + "\n";
  }
  fields.insert(fields.end(), limits.begin(), limits.end());
  fields.emplace_back("operations", absl::StrJoin(ops, ", "));
  return ListFields(fields);
}

}  // namespace

absl::StatusOr<Outcome> RunInfo(const Flags& flags) {
  WARPFOLD_TRY_ASSIGN(const ServerInfo info, GetInfo(flags));
  return DoneIf(Print(FormatInfo(info, flags.json)));
}

absl::StatusOr<Outcome> RunHealth(const Flags& flags) {
  WARPFOLD_TRY(CheckHealth(flags));
  return DoneIf(Print(flags.json ? "{\"status\": \"SERVING\"}\n" : "SERVING\n"));
}

}  // namespace warpfold::cli
