// The calls on tables.

#include <string>
#include <utility>

#include "client/src/methods/methods.h"
#include "client/src/methods/upload.h"
#include "client/src/requests/inputs.h"
#include "client/src/status.h"
#include "client/src/wire/decoding.h"
#include "warpfold/v1/reduction.pb.h"

namespace warpfold::internal {
namespace {

constexpr const char* kPutTable = "/warpfold.v1.ReductionService/PutTable";
constexpr const char* kGetTable = "/warpfold.v1.ReductionService/GetTable";
constexpr const char* kQueryTable = "/warpfold.v1.ReductionService/QueryTable";

absl::StatusOr<std::string> PutHeader(std::string_view name, const Input& arrow,
                                      std::string_view parquet_path,
                                      const PutTableOptions& options) {
  WARPFOLD_RETURN_IF_ERROR(ValidateName(name));
  WARPFOLD_RETURN_IF_ERROR(ValidateTimeToLive(options.ttl));
  WARPFOLD_RETURN_IF_ERROR(ValidateText("the path", parquet_path));
  WARPFOLD_RETURN_IF_ERROR(ValidateText("the append's id", options.append_id));
  if (!IsLocal(arrow)) return Invalid("an Arrow stream must be bytes in memory, or a Source");
  WARPFOLD_RETURN_IF_ERROR(ValidateInput("the Arrow stream", arrow));
  v1::PutTableRequest request;
  v1::PutTableRequest::Header& header = *request.mutable_header();
  header.set_name(std::string(name));
  header.set_append(options.append);
  header.set_append_id(options.append && options.append_id.empty() ? RandomId()
                                                                   : options.append_id);
  header.set_ttl_seconds(options.ttl.count());
  header.set_parquet_path(std::string(parquet_path));
  return request.SerializeAsString();
}

absl::Status EncodeValue(const TableValue& value, v1::Value& message) {
  if (const auto* x = std::get_if<bool>(&value)) message.set_bool_value(*x);
  if (const auto* x = std::get_if<int64_t>(&value)) message.set_int_value(*x);
  if (const auto* x = std::get_if<uint64_t>(&value)) message.set_uint_value(*x);
  if (const auto* x = std::get_if<double>(&value)) message.set_float_value(*x);
  if (const auto* x = std::get_if<ExactDecimal>(&value)) message.set_decimal(x->digits);
  if (const auto* x = std::get_if<std::string>(&value)) message.set_text(*x);
  return ValidateText("the value", message.has_text() ? message.text() : message.decimal());
}

void AddValues(const v1::Value& message, std::vector<TableValue>& values) {
  if (message.has_list()) {
    for (const v1::Value& item : message.list().values()) AddValues(item, values);
    return;
  }
  TableValue& value = values.emplace_back();
  if (message.has_bool_value()) value = message.bool_value();
  if (message.has_int_value()) value = message.int_value();
  if (message.has_uint_value()) value = message.uint_value();
  if (message.has_float_value()) value = message.float_value();
  if (message.has_decimal()) value = ExactDecimal{message.decimal()};
  if (message.has_text()) value = message.text();
}

absl::StatusOr<std::string> EncodeQuery(std::string_view name, const TableQuery& query) {
  WARPFOLD_RETURN_IF_ERROR(ValidateName(name));
  absl::Status status;
  const auto checked = [&status](const std::string& column) {
    status.Update(ValidateText("the column's name", column));
    return column;
  };
  v1::QueryTableRequest request;
  request.set_table(std::string(name));
  request.set_plain(!query.arrow);
  for (const std::string& column : query.by) request.add_by(checked(column));
  for (const TableQuery::Aggregate& aggregate : query.aggregates) {
    v1::Aggregate& message = *request.add_aggregates();
    message.set_operation(static_cast<v1::Operation>(aggregate.op));
    message.set_name(checked(aggregate.name));
    for (const std::string& column : aggregate.columns) message.add_columns(checked(column));
    EncodeOptions(aggregate.options, *message.mutable_options());
  }
  for (const TableQuery::Condition& condition : query.where) {
    v1::Condition& message = *request.add_where();
    message.set_column(checked(condition.column));
    message.set_comparison(static_cast<v1::Condition::Comparison>(condition.comparison));
    for (const TableValue& value : condition.values) {
      status.Update(EncodeValue(value, *message.add_values()));
    }
  }
  if (!status.ok()) return status;
  return request.SerializeAsString();
}

// One QueryTable call.
class Asking final : public Conversation {
 public:
  explicit Asking(std::string request) : request_(std::move(request)) {}

  grpc::ByteBuffer Header() override { return ToMessage(request_); }

  absl::Status Receive(grpc::ByteBuffer& message) override {
    v1::QueryTableResponse response;
    WARPFOLD_RETURN_IF_ERROR(Parse(message, response));
    reply.arrow += response.arrow();
    if (reply.columns.empty()) reply.columns.resize(response.columns_size());
    if (std::ssize(reply.columns) != response.columns_size())
      return Malformed("its columns change");
    for (int i = 0; i < response.columns_size(); ++i) {
      QueryReply::Column& column = reply.columns[i];
      column.name = response.columns(i).name();
      for (const v1::Value& value : response.columns(i).values()) AddValues(value, column.values);
    }
    if (response.has_execution()) reply.execution = DecodeExecution(response.execution());
    return absl::OkStatus();
  }

  bool Restart() override {
    reply = {};
    return true;
  }

  QueryReply reply;

 private:
  std::string request_;
};

// One GetTable call.
class TableDownload final : public Conversation {
 public:
  TableDownload(Call& call, std::string_view name, const ByteWriter& write)
      : call_(&call), write_(&write) {
    request_.set_name(std::string(name));
    request_.set_info_only(!write);
  }

  grpc::ByteBuffer Header() override { return ToMessage(request_.SerializeAsString()); }

  absl::Status Receive(grpc::ByteBuffer& message) override {
    v1::GetTableResponse response;
    WARPFOLD_RETURN_IF_ERROR(Parse(message, response));
    if (!info) info = DecodeTableInfo(response.table(), response.instance());
    if (response.arrow().empty() || !*write_) return absl::OkStatus();
    call_->ReportSent(std::ssize(response.arrow()));
    return (*write_)(std::as_bytes(std::span(response.arrow())));
  }

  // The table may have changed since, so the rest cannot be fetched later.
  bool Restart() override { return !info; }

  std::optional<TableInfo> info;

 private:
  Call* call_;
  const ByteWriter* write_;
  v1::GetTableRequest request_;
};

}  // namespace

Coroutine<absl::StatusOr<TableInfo>> PutTable(Call& call, std::string_view name, const Input& arrow,
                                              std::string_view parquet_path,
                                              const PutTableOptions& options) {
  const absl::StatusOr<std::string> header = PutHeader(name, arrow, parquet_path, options);
  if (!header.ok()) co_return header.status();
  call.SetTotalBytes(DataBytes(arrow));
  Upload<v1::PutTableResponse> upload(*header, arrow, call.lender());
  const absl::Status status = co_await call.Stream(kPutTable, upload);
  if (!status.ok()) co_return status;
  call.connection().NoteHolder(upload.response().instance());
  co_return DecodeTableInfo(upload.response().table(), upload.response().instance());
}

Coroutine<absl::StatusOr<TableInfo>> GetTable(Call& call, std::string_view name,
                                              const ByteWriter& write) {
  absl::Status status = ValidateName(name);
  if (!status.ok()) co_return status;
  TableDownload download(call, name, write);
  status = co_await call.Stream(kGetTable, download);
  if (!status.ok()) co_return download.info ? status : call.connection().ExplainUnknownName(status);
  if (!download.info) co_return Malformed("it does not describe the table");
  co_return *std::move(download.info);
}

Coroutine<absl::StatusOr<QueryReply>> QueryTable(Call& call, std::string_view name,
                                                 const TableQuery& query) {
  absl::StatusOr<std::string> request = EncodeQuery(name, query);
  if (!request.ok()) co_return request.status();
  Asking asking(*std::move(request));
  const absl::Status status = co_await call.Stream(kQueryTable, asking);
  if (!status.ok()) co_return call.connection().ExplainUnknownName(status);
  co_return std::move(asking.reply);
}

}  // namespace warpfold::internal
