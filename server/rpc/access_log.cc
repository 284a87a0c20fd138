#include "server/rpc/access_log.h"

#include <grpcpp/server_context.h>

#include <algorithm>
#include <utility>
#include <variant>

#include "server/log.h"

namespace warpfold::rpc {

void Touched::List(std::vector<std::string>& names, std::string_view name) {
  if (std::ranges::find(names, name) != names.end()) return;
  if (names.size() < kMostListed) {
    names.emplace_back(name);
  } else {
    ++unlisted_;
  }
}

void Touched::Note(const engine::Input& input) {
  if (input.source == engine::Source::kResident) Read(input.name);
  if (input.source == engine::Source::kFile) ReadFile(input.name);
}

void Touched::Write(const engine::ArrayStore& store, const std::string& name) {
  if (engine::CheckName(name).ok() && store.CheckWritable({&name, 1}).ok())
    return writes_.push_back(name);
  if (writes_.size() < kMostListed) return List(writes_, name);
  ++unlisted_;
}

void Touched::Note(const engine::ArrayStore& store, const std::optional<engine::StoreAs>& as) {
  if (!as) return;
  for (const std::string& name : as->names) Write(store, name);
}

void Touched::Note(const engine::ArrayStore& store, const engine::Request& request) {
  Note(request.a);
  if (request.b) Note(*request.b);
  if (const auto* by = std::get_if<engine::ByKeys>(&request.grouping)) Note(by->keys);
  if (const auto* by = std::get_if<engine::ByOffsets>(&request.grouping)) Note(by->offsets);
  if (request.where) Note(request.where->values);
  Note(store, request.store);
}

void Access::Log(const grpc::ServerContextBase& context, const Touched& touched) const {
  std::vector<log::Field> fields = {{"token", token},
                                    {"peer", context.peer()},
                                    {"method", NameOf(method)},
                                    {"status", absl::StatusCodeToString(code)}};
  if (touched.step_ != nullptr) fields.emplace_back("step", touched.step_);
  if (touched.failed_ > 0) fields.emplace_back("failed_requests", touched.failed_);
  if (!touched.reads_.empty()) fields.emplace_back("reads", touched.reads_);
  if (!touched.files_.empty()) fields.emplace_back("files", touched.files_);
  if (touched.unlisted_ > 0) fields.emplace_back("unlisted", touched.unlisted_);
  if (!touched.writes_.empty()) fields.emplace_back("writes", touched.writes_);
  fields.emplace_back("received_bytes", received_bytes);
  fields.emplace_back("sent_bytes", sent_bytes);
  fields.emplace_back("seconds", time.count());
  for (const auto& [key, name] :
       {std::pair("traceparent", "traceparent"), std::pair("x-request-id", "request_id")}) {
    const auto found = context.client_metadata().find(key);
    if (found == context.client_metadata().end()) continue;
    fields.emplace_back(name, std::string_view(found->second.data(), found->second.size()));
  }
  log::Record("access", fields);
}

void LogExpiry(std::string_view name) {
  const log::Field field("name", name);
  log::Record("expired", {&field, 1});
}

}  // namespace warpfold::rpc
