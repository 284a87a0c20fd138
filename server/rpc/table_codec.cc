#include "server/rpc/table_codec.h"

#include <fmt/core.h>

#include <utility>

#include "kernels/types/status_macros.h"
#include "server/engine/store/column_type.h"
#include "server/rpc/codec.h"
#include "server/rpc/wire.h"

namespace warpfold::rpc {
namespace {

absl::StatusOr<engine::Literal> DecodeValue(const v1::Value& message) {
  WARPFOLD_RETURN_IF_ERROR(CheckFields(message));
  switch (message.kind_case()) {  // clang-format off
    case v1::Value::kBoolValue: return engine::Literal(message.bool_value());
    case v1::Value::kIntValue: return engine::Literal(message.int_value());
    case v1::Value::kUintValue: return engine::Literal(message.uint_value());
    case v1::Value::kFloatValue: return engine::Literal(message.float_value());
    case v1::Value::kDecimal: return engine::Literal(engine::DecimalText{message.decimal()});
    case v1::Value::kText: return engine::Literal(message.text());
    case v1::Value::KIND_NOT_SET: return engine::Literal();
    case v1::Value::kList: break;
  }  // clang-format on
  return absl::InvalidArgumentError("a condition's value is a list: give each in `values`");
}

absl::StatusOr<engine::Condition> DecodeCondition(const v1::Condition& message) {
  WARPFOLD_RETURN_IF_ERROR(CheckFields(message));
  const int number = message.comparison();
  if (number == 0 || !v1::Condition::Comparison_IsValid(number)) {
    return absl::InvalidArgumentError(number == 0 ? "a condition has no comparison"
                                                  : fmt::format("unknown comparison {}", number));
  }
  engine::Condition condition{message.column(), static_cast<engine::Comparison>(number)};
  for (const v1::Value& value : message.values()) {
    WARPFOLD_ASSIGN_OR_RETURN(condition.values.emplace_back(), DecodeValue(value));
  }
  return condition;
}

absl::StatusOr<engine::Aggregate> DecodeAggregate(const v1::Aggregate& message) {
  WARPFOLD_RETURN_IF_ERROR(CheckFields(message));
  engine::Aggregate aggregate{.columns = {message.columns().begin(), message.columns().end()},
                              .name = message.name()};
  WARPFOLD_ASSIGN_OR_RETURN(aggregate.op, DecodeOperation(message.operation()));
  WARPFOLD_RETURN_IF_ERROR(DecodeOptions(message.options(), aggregate.options, aggregate.order));
  return aggregate;
}

void EncodeValue(const engine::Literal& value, v1::Value& message) {
  if (const auto* x = std::get_if<bool>(&value)) message.set_bool_value(*x);
  if (const auto* x = std::get_if<int64_t>(&value)) message.set_int_value(*x);
  if (const auto* x = std::get_if<uint64_t>(&value)) message.set_uint_value(*x);
  if (const auto* x = std::get_if<double>(&value)) message.set_float_value(*x);
  if (const auto* x = std::get_if<engine::DecimalText>(&value)) message.set_decimal(x->digits);
  if (const auto* x = std::get_if<std::string>(&value)) message.set_text(*x);
}

}  // namespace

engine::PutTableRequest Decode(const v1::PutTableRequest::Header& message) {
  return {.name = message.name(),
          .append = message.append(),
          .append_id = message.append_id(),
          .ttl_seconds = message.ttl_seconds(),
          .parquet_path = message.parquet_path()};
}

absl::StatusOr<engine::QueryRequest> Decode(const v1::QueryTableRequest& message,
                                            const engine::RequestLimits& limits) {
  for (const auto& [what, count] :
       {std::pair("aggregates", message.aggregates_size()), std::pair("keys", message.by_size()),
        std::pair("conditions", message.where_size())}) {
    if (count <= engine::kMaxColumns) continue;
    return absl::ResourceExhaustedError(
        fmt::format("the query has {} {}; the limit is {}", count, what, engine::kMaxColumns));
  }
  engine::QueryRequest request{.table = message.table(),
                               .by = {message.by().begin(), message.by().end()},
                               .plain = message.plain(),
                               .limits = limits};
  for (const v1::Aggregate& aggregate : message.aggregates()) {
    WARPFOLD_ASSIGN_OR_RETURN(request.aggregates.emplace_back(), DecodeAggregate(aggregate));
  }
  for (const v1::Condition& condition : message.where()) {
    WARPFOLD_ASSIGN_OR_RETURN(request.where.emplace_back(), DecodeCondition(condition));
  }
  return request;
}

void Encode(const engine::TableInfo& info, v1::TableInfo& message) {
  message.set_name(info.name);
  message.set_rows(info.rows);
  message.set_column_count(info.column_count);
  message.set_bytes(info.bytes);
  message.set_ttl_seconds(info.ttl_seconds);
  for (const engine::TableInfo::Column& column : info.columns) {
    v1::TableInfo::Column& added = *message.add_columns();
    added.set_name(column.name);
    added.set_type(column.type);
    added.set_nulls(column.nulls);
  }
}

void Encode(const engine::PlainColumn& column, v1::QueryTableResponse::Column& message) {
  message.set_name(column.name);
  v1::Value::List* list = nullptr;
  for (int64_t i = 0; i < std::ssize(column.values); ++i) {
    if (column.list && i % *column.list == 0) list = message.add_values()->mutable_list();
    EncodeValue(column.values[i], list != nullptr ? *list->add_values() : *message.add_values());
  }
}

}  // namespace warpfold::rpc
