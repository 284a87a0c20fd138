// The library's calls on tables, and on arrays with nulls.

#include <cstdint>
#include <string>
#include <vector>

#include "tests/client/support.h"
#include "tests/server/arrow_rows.h"
#include "tests/server/test_server.h"
#include "warpfold/client.h"

namespace warpfold::test {
namespace {

using Values = std::vector<TableValue>;

class ClientTablesTest : public testing::Test {
 protected:
  static ArrayView View(const std::string& stream) {
    return {DType::kU8, {std::ssize(stream)}, BytesOf(stream)};
  }

  const TestServer server_;
  const Client client_ = Client::Connect(server_.address()).value();
  const std::string rows_ =
      ArrowRows().Strings("shop", {"b", "a", "b"}).Integers("qty", {4, -1, 6}).Stream();
};

TEST_F(ClientTablesTest, PutsAppendsAndQueries) {
  EXPECT_EQ(client_.PutTable("t", View(rows_)).value().columns.at(1).nulls, 1);
  PieceSource source(DType::kU8, {kUnknownLength}, BytesOf(rows_), {});
  EXPECT_EQ(client_.PutTable("t", source, {.append = true, .append_id = "x"}).value().rows, 6);
  EXPECT_EQ(client_.PutTable("t", View(rows_), {.append = true, .append_id = "x"}).value().rows, 6);
  EXPECT_EQ(client_.PutTable("t", View(rows_), {.append = true}).value().rows, 9);
  EXPECT_EQ(client_.ListArrays().value().tables.at(0).column_count, 2);

  const TableQuery query = {
      .aggregates = {{Op::kSum, {"qty"}}, {Op::kQuantile, {"qty"}, {.q = {0, 1}}, "ends"}},
      .by = {"shop"},
      .where = {{"shop", TableQuery::Is::kNotIn, {"c"}}}};
  const QueryReply reply = client_.Query("t", query).value();
  EXPECT_EQ(reply.columns.at(0).values, (Values{"a", "b"}));
  EXPECT_EQ(reply.columns.at(1).name, "sum(qty)");
  EXPECT_EQ(reply.columns.at(1).values, (Values{{}, int64_t{30}}));
  EXPECT_EQ(reply.columns.at(2).values, (Values{{}, {}, 4.0, 6.0}));
  EXPECT_TRUE(Refused(client_.Query("t", {.by = {"\xff"}}).status(), "not UTF-8"));
  EXPECT_TRUE(Fails(client_.Query("u", query).status(), absl::StatusCode::kNotFound, "no table"));
}

TEST_F(ClientTablesTest, LargeResultsComeBackWhole) {
  std::vector<int64_t> ids(150000);
  for (size_t i = 0; i < ids.size(); ++i) ids[i] = static_cast<int64_t>(i) << 20;
  ASSERT_TRUE(client_.PutTable("t", View(ArrowRows().Integers("id", ids).Stream())).ok());
  std::string copy;
  const auto keep = [&copy](std::span<const std::byte> bytes) {
    copy.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
    return absl::OkStatus();
  };
  ASSERT_TRUE(client_.GetTable("t", keep).ok());
  ASSERT_TRUE(client_.PutTable("copy", View(copy)).ok());
  const QueryReply keys = client_.Query("copy", {.by = {"id"}, .arrow = true}).value();
  ASSERT_TRUE(client_.PutTable("keys", View(keys.arrow)).ok());
  EXPECT_TRUE(client_.Query("keys", {.by = {"id"}}).value().columns.at(0).values ==
              Values(ids.begin(), ids.end()));
}

TEST_F(ClientTablesTest, AnArrayKeepsItsNulls) {
  const std::vector<int32_t> values = {5, -9, 7};
  const std::vector<uint8_t> valid = {1, 0, 1};
  EXPECT_EQ(client_.PutArray("x", values, {.valid = valid}).value().nulls, 1);
  EXPECT_EQ(client_.Sum(Resident{"x"}).value(), 12);
  EXPECT_EQ(client_.GetArray("x").value().valid, valid);
  EXPECT_TRUE(Refused(client_.PutArray("x", values, {.valid = std::span(valid).first(2)}).status(),
                      "one for each of the 3 elements"));
}

}  // namespace
}  // namespace warpfold::test
