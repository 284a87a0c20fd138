// warpfold info and health.

#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include "absl/strings/str_join.h"
#include "client/cli/commands/commands.h"
#include "client/cli/named_operations.h"
#include "client/cli/output/formatting.h"
#include "client/cli/session.h"
#include "client/src/status.h"

namespace warpfold::cli {
namespace {

absl::StatusOr<ServerInfo> GetInfo(const Flags& flags) {
  WARPFOLD_ASSIGN_OR_RETURN(const std::unique_ptr<Session> session, Session::Begin(flags));
  WARPFOLD_RETURN_IF_ERROR(session->Connect(Session::Server::kShared));
  absl::StatusOr<ServerInfo> info = session->client().GetServerInfo(session->options());
  WARPFOLD_RETURN_IF_ERROR(session->Explain(info.status()));
  return info;
}

absl::Status CheckHealth(const Flags& flags) {
  WARPFOLD_ASSIGN_OR_RETURN(const std::unique_ptr<Session> session, Session::Begin(flags));
  WARPFOLD_RETURN_IF_ERROR(session->Connect(Session::Server::kShared));
  return session->Explain(session->client().CheckHealth(session->options()));
}

Json JsonOf(const ServerInfo::Limits& limits) {
  return {{"max_message_bytes", limits.max_message_bytes},
          {"max_batch_requests", limits.max_batch_requests},
          {"max_rank", limits.max_rank},
          {"streams", limits.streams},
          {"pinned_bytes", limits.pinned_bytes},
          {"memory_bytes", limits.memory_bytes},
          {"store_bytes", limits.store_bytes},
          {"max_arrays", limits.max_arrays},
          {"max_queued_requests", limits.max_queued_requests},
          {"max_calls", limits.max_calls},
          {"max_bytes_in_flight", limits.max_bytes_in_flight},
          {"max_groups", limits.max_groups},
          {"idle_seconds", limits.idle_seconds}};
}

std::string FormatInfo(const ServerInfo& info, bool as_json) {
  std::vector<std::string> ops;
  for (const Op op : NamedOps()) {
    if (std::ranges::count(info.ops, op) > 0) ops.emplace_back(Name(op));
  }
  Json json = {{"version", info.version},
               {"instance", info.instance},
               {"backend", info.backend},
               {"device", info.device},
               {"device_memory_bytes", info.device_memory_bytes},
               {"reads_files", info.reads_files}};
  if (as_json) {
    json["limits"] = JsonOf(info.limits);
    json["operations"] = ops;
    return Dump(json) + "\n";
  }
  json.update(JsonOf(info.limits));
  json["operations"] = absl::StrJoin(ops, ", ");
  Fields fields;
  for (const auto& [name, value] : json.items()) {
    fields.emplace_back(name,
                        value.is_string() ? Printable(value.get<std::string>()) : Dump(value));
  }
  return ListFields(fields);
}

}  // namespace

absl::StatusOr<ExitStatus> RunInfo(const Flags& flags) {
  WARPFOLD_ASSIGN_OR_RETURN(const ServerInfo info, GetInfo(flags));
  return DoneIf(Print(FormatInfo(info, flags.json)));
}

absl::StatusOr<ExitStatus> RunHealth(const Flags& flags) {
  WARPFOLD_RETURN_IF_ERROR(CheckHealth(flags));
  return DoneIf(Print((flags.json ? Dump({{"status", "SERVING"}}) : "SERVING") + "\n"));
}

}  // namespace warpfold::cli
