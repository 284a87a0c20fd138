// Makes small Arrow IPC streams, with no need for Arrow's headers.

#ifndef WARPFOLD_TESTS_SERVER_ARROW_ROWS_H_
#define WARPFOLD_TESTS_SERVER_ARROW_ROWS_H_

#include <algorithm>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "server/engine/tables/host_table.h"

namespace warpfold::test {

class ArrowRows {
 public:
  // A negative number stands for null.
  ArrowRows& Integers(std::string name, const std::vector<int64_t>& values) {
    engine::HostColumn& column = Add({std::move(name), {.dtype = DType::kI64}}, values.size());
    column.words.assign(values.begin(), values.end());
    for (const int64_t value : values) {
      column.verdicts.push_back(value < 0 ? core::Verdict::kNull : core::Verdict::kValid);
    }
    return *this;
  }

  ArrowRows& Bytes(std::string name, const std::vector<uint8_t>& values) {
    engine::HostColumn& column = Add({std::move(name), {.dtype = DType::kU8}}, values.size());
    std::ranges::copy(std::as_bytes(std::span(values)), column.Make(table_.rows).begin());
    return *this;
  }

  // They must last until Stream().
  ArrowRows& Strings(std::string name, std::vector<std::string_view> values) {
    const engine::ColumnType type = {engine::ColumnType::Kind::kString, DType::kU32};
    engine::HostColumn& column = Add({std::move(name), type}, values.size());
    column.strings = std::move(values);
    return *this;
  }

  std::string Stream() const {
    return engine::ArrowWriter::Create()->Write(table_, 0, table_.rows, true).value();
  }

 private:
  engine::HostColumn& Add(engine::Field field, size_t rows) {
    table_.rows = static_cast<int64_t>(rows);
    table_.columns.push_back({std::move(field)});
    table_.columns.back().Make(table_.rows);
    return table_.columns.back();
  }

  engine::HostTable table_;
};

}  // namespace warpfold::test

#endif  // WARPFOLD_TESTS_SERVER_ARROW_ROWS_H_
