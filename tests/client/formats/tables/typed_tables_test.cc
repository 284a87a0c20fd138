// Parquet and Arrow IPC, on regular files and on pipes.

#include <gtest/gtest.h>

#include <array>

#include "arrow/array.h"
#include "arrow/io/memory.h"
#include "arrow/ipc/writer.h"
#include "arrow/json/from_string.h"
#include "arrow/table.h"
#include "client/formats/io/arrow_io.h"
#include "parquet/arrow/writer.h"
#include "tests/client/formats/reading.h"
#include "tests/client/support.h"

namespace warpfold::test {
namespace {

using formats::ArrayFile;
using formats::Cell;
using TablePointer = std::shared_ptr<arrow::Table>;
using namespace std::string_literals;  // NOLINT(google-build-using-namespace)

enum class Form : uint8_t { kParquet, kParquetWithNoStatistics, kIpcFile, kIpcStream };
constexpr std::array kForms = {Form::kParquet, Form::kParquetWithNoStatistics, Form::kIpcFile,
                               Form::kIpcStream};

// Each batch or row group has two rows.
std::string Saved(const TablePointer& table, Form form, int64_t batch_rows = 2) {
  const auto output = arrow::io::BufferOutputStream::Create().ValueOrDie();
  if (form == Form::kIpcFile || form == Form::kIpcStream) {
    const auto writer =
        (form == Form::kIpcFile ? arrow::ipc::MakeFileWriter(output, table->schema())
                                : arrow::ipc::MakeStreamWriter(output, table->schema()))
            .ValueOrDie();
    EXPECT_TRUE(writer->WriteTable(*table, batch_rows).ok() && writer->Close().ok());
  } else {
    parquet::WriterProperties::Builder properties;
    properties.enable_page_checksum()->disable_dictionary();
    if (form == Form::kParquetWithNoStatistics) properties.disable_statistics();
    EXPECT_TRUE(parquet::arrow::WriteTable(*table, arrow::default_memory_pool(), output, batch_rows,
                                           properties.build())
                    .ok());
  }
  return output->Finish().ValueOrDie()->ToString();
}

struct Column {
  std::string name;
  std::shared_ptr<arrow::DataType> type;
  std::string json;
};

TablePointer TableOf(const std::vector<Column>& columns) {
  arrow::FieldVector fields;
  arrow::ArrayVector arrays;
  for (const auto& [name, type, json] : columns) {
    fields.push_back(arrow::field(name, type));
    arrays.push_back(arrow::json::ArrayFromJSONString(type, json).ValueOrDie());
  }
  return arrow::Table::Make(arrow::schema(fields), arrays);
}

class TypedTableTest : public InputTest {};
INSTANTIATE_TEST_SUITE_P(, TypedTableTest, testing::Bool(), InputTest::Name);

TEST_P(TypedTableTest, ReadsEachKindOfColumn) {
  const TablePointer table = TableOf(
      {{"pair",
        arrow::struct_({arrow::field("a", arrow::int8()), arrow::field("b", arrow::int8())}),
        "[[1, 2], [3, 4], [5, 6]]"},
       {"u", arrow::uint64(), "[18446744073709551615, 0, 1]"},
       {"f", arrow::float32(), "[0.1, -0.0, 3]"},
       {"flag", arrow::boolean(), "[true, false, true]"},
       {"price", arrow::decimal128(30, 7),
        R"(["0.1000000", "9007199254740993.0000001", "-2.5000000"])"},
       {"whole", arrow::decimal128(38, 0), R"(["9007199254740993", "-1", "0"])"},
       {"gaps", arrow::int16(), "[-7, 8, null]"},
       {"coded", arrow::dictionary(arrow::int8(), arrow::utf8()), R"(["1", null, "1"])"},
       {"day", arrow::date32(), "[0, 365, 0]"}});
  for (const Form form : kForms) {
    const ArrayFile file = OpenWhole(Saved(table, form)).value();
    EXPECT_TRUE(Refused(ReadNamed(file, "pair").status(), "input:pair: it holds struct"));
    EXPECT_FALSE(file.arrays()[0].words);
    EXPECT_EQ(ReadNamed(file, "u").value(), Packed<uint64_t>({UINT64_MAX, 0, 1}));
    EXPECT_EQ(ReadNamed(file, "F").value(), Packed<float>({0.1F, -0.0F, 3}));
    EXPECT_EQ(ReadNamed(file, "4").value(), "\1\0\1"s);
    EXPECT_EQ(ReadNamed(file, "price").value(), Packed<double>({0.1, 9007199254740994.0, -2.5}));
    EXPECT_EQ(ReadNamed(file, "whole").value(), Packed<int64_t>({9007199254740993, -1, 0}));
    EXPECT_TRUE(Refused(ReadNamed(file, "gaps").status(), "it has nulls"));
    const formats::Masked masked = file.ReadMasked(file.arrays()[6]).value();
    EXPECT_EQ(ReadAll(*masked.values).value(), Packed<int16_t>({-7, 8, 0}));
    EXPECT_EQ(ReadAll(*masked.present).value(), "\1\1\0"s);
    const auto labels = [&](size_t index) {
      return file.ReadKeys(file.arrays()[index]).value().labels;
    };
    EXPECT_EQ(labels(6), (std::vector<Cell>{int64_t{-7}, int64_t{8}, Cell()}));
    EXPECT_EQ(labels(7), (std::vector<Cell>{"1", Cell()}));
    EXPECT_EQ(labels(8), (std::vector<Cell>{"1970-01-01", "1971-01-01"}));
  }
}

TEST_P(TypedTableTest, DamageStopsOnlyTheColumnThatItIsIn) {
  std::string saved =
      Saved(TableOf({{"a", arrow::utf8(), R"(["needle", "x"])"}, {"b", arrow::int64(), "[1, 2]"}}),
            Form::kParquetWithNoStatistics);
  EXPECT_TRUE(
      Refused(OpenWhole(saved.substr(0, saved.size() - 1)).status(), "starts like Parquet"));
  saved[saved.find("needle")] ^= 1;
  const ArrayFile file = OpenWhole(saved).value();
  EXPECT_EQ(ReadNamed(file, "b").value(), Packed<int64_t>({1, 2}));
  EXPECT_TRUE(Refused(file.ReadKeys(file.arrays()[0]).status(), "checksum"));
}

TEST_P(TypedTableTest, TheTextOfAValueDoesNotDependOnItsUnit) {
  using arrow::TimeUnit;
  const TablePointer table =
      TableOf({{"s", arrow::duration(TimeUnit::SECOND), "[1]"},
               {"ms", arrow::duration(TimeUnit::MILLI), "[1]"},
               {"at", arrow::timestamp(TimeUnit::NANO), "[1500000000]"},
               {"price", arrow::decimal128(38, 18), R"(["10.000000000000000010"])"},
               {"view", arrow::dictionary(arrow::int8(), arrow::utf8()), R"(["1.0"])"}});
  const ArrayFile file = OpenWhole(Saved(table, Form::kIpcFile)).value();
  std::vector<Cell> labels;
  for (const formats::StoredArray& column : file.arrays())
    labels.push_back(file.ReadKeys(column).value().labels.at(0));
  EXPECT_EQ(labels, (std::vector<Cell>{"1000000000", "1000000", "1970-01-01 00:00:01.5",
                                       "10.00000000000000001", "1.0"}));
  EXPECT_TRUE(file.arrays()[3].is_rounded);
}

TEST_P(TypedTableTest, AStreamEndsWithItsMarker) {
  const std::string saved = Saved(TableOf({{"x", arrow::int8(), "[1, 2, 3]"}}), Form::kIpcStream);
  EXPECT_TRUE(Refused(ReadNamed(OpenWhole(saved + saved).value(), "x").status(), "more bytes"));
  const int64_t before = formats::Pool()->total_bytes_allocated();
  EXPECT_TRUE(
      Refused(OpenWhole("\xff\xff\xff\xff\xff\xff\xff\x7f and little else").status(), "Arrow"));
  EXPECT_LT(formats::Pool()->total_bytes_allocated() - before, 1 << 20);
  EXPECT_TRUE(Refused(ReadNamed(OpenWhole(saved.substr(0, saved.size() - 8)).value(), "x").status(),
                      "no end marker"));
}

TEST_P(TypedTableTest, RefusesMoreRowsThanAFileOfItsSizeMayHave) {
  const auto nulls = std::make_shared<arrow::NullArray>(int64_t{1} << 33);
  const TablePointer table =
      arrow::Table::Make(arrow::schema({arrow::field("n", arrow::null())}), {nulls});
  const ArrayFile file = OpenWhole(Saved(table, Form::kIpcStream, 1 << 30)).value();
  EXPECT_TRUE(Refused(ReadNamed(file, "n").status(), "past the limit"));
}

}  // namespace
}  // namespace warpfold::test
