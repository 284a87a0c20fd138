#include "tests/fuzz/table_data.h"

#include <arrow/array/array_dict.h>
#include <arrow/buffer.h>
#include <arrow/io/memory.h>
#include <arrow/ipc/writer.h>
#include <arrow/json/from_string.h>
#include <arrow/record_batch.h>
#include <arrow/util/compression.h>
#include <parquet/arrow/writer.h>

#include <memory>

#include "tests/fuzz/target.h"

namespace warpfold::fuzz {
namespace {

std::shared_ptr<arrow::RecordBatch> Rows(bool few_columns) {
  const auto array = [](const std::shared_ptr<arrow::DataType>& type, const char* json) {
    return arrow::json::ArrayFromJSONString(type, json).ValueOrDie();
  };
  const auto coded = arrow::DictionaryArray::FromArrays(array(arrow::int8(), "[1, null, 0]"),
                                                        array(arrow::utf8(), R"(["x", "yz"])"));
  arrow::ArrayVector arrays = {array(arrow::int64(), "[5000000000, -1, null]"),
                               *coded,
                               array(arrow::decimal128(9, 2), R"(["1.25", null, "-3.00"])"),
                               array(arrow::float32(), "[0.5, NaN, -0.0]"),
                               array(arrow::utf8(), R"(["a", "", null])"),
                               array(arrow::boolean(), "[true, false, null]"),
                               array(arrow::timestamp(arrow::TimeUnit::MILLI), "[1, 2, 1]")};
  if (few_columns) arrays.resize(3);
  arrow::FieldVector fields;
  for (const auto& column : arrays) {
    fields.push_back(arrow::field({"ncdfsbt"[fields.size()]}, column->type()));
  }
  return arrow::RecordBatch::Make(arrow::schema(fields), 3, arrays);
}

}  // namespace

std::string ArrowSample(bool compressed) {
  const std::shared_ptr<arrow::RecordBatch> rows = Rows(compressed);
  const auto sink = *arrow::io::BufferOutputStream::Create();
  arrow::ipc::IpcWriteOptions options;
  options.use_threads = false;
  if (compressed) options.codec = *arrow::util::Codec::Create(arrow::Compression::ZSTD);
  const auto writer = *arrow::ipc::MakeStreamWriter(sink, rows->schema(), options);
  Require(writer->WriteRecordBatch(*rows).ok() && writer->Close().ok(), "Arrow can be written");
  return (*sink->Finish())->ToString();
}

std::string ParquetSample() {
  const std::shared_ptr<arrow::RecordBatch> rows = Rows(true);
  const auto sink = *arrow::io::BufferOutputStream::Create();
  const auto properties = parquet::WriterProperties::Builder().disable_statistics()->build();
  const auto writer = *parquet::arrow::FileWriter::Open(
      *rows->schema(), arrow::default_memory_pool(), sink, properties);
  Require(writer->WriteRecordBatch(*rows).ok() && writer->Close().ok(), "Parquet can be written");
  return (*sink->Finish())->ToString();
}

}  // namespace warpfold::fuzz
