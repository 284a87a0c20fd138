// Runs the C++ examples of the manual, and checks the values that their comments give.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <chrono>
#include <cstdint>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include "tests/server/arrow_rows.h"
#include "tests/server/test_server.h"
#include "warpfold/client.h"

// Outside the library's namespace, as a reader's code is.
namespace {

using testing::ElementsAre;

template <typename Range>
std::vector<double> Copy(const Range& range) {
  return {range.begin(), range.end()};
}

TEST(ManualTest, TheReadme) {
  const warpfold::test::TestServer server;
  const std::vector<double> values = {1, 2.5};
#include "README.inc"
  EXPECT_EQ(sum.value(), 3.5);
}

TEST(ManualTest, TheLibrarysPage) {
  const warpfold::test::TestServer server;
  const std::string ca_pem;
  const std::string cert_pem;
  const std::string key_pem;
  const std::string token = "secret";
  const std::string sales =
      warpfold::test::ArrowRows().Strings("shop", {"a", "a"}).Integers("qty", {3, 4}).Stream();
  const warpfold::ArrayView bytes(warpfold::DType::kU8, {std::ssize(sales)},
                                  std::as_bytes(std::span(sales)));
  ASSERT_TRUE(warpfold::Client::Connect(server.address())->PutTable("sales", bytes).ok());
#include "cpp.inc"
  EXPECT_EQ(by_shop.value().columns.at(1).values, std::vector<warpfold::TableValue>{int64_t{4}});
  EXPECT_EQ(sum.value(), 14.5);
  EXPECT_EQ(position.value(), 3);
  EXPECT_THAT(sums.value(), ElementsAre(10.5, 0, 4));
  EXPECT_THAT(Copy(largest), ElementsAre(2.5, 8));
  EXPECT_THAT(Copy(product), ElementsAre(26, 83));
  EXPECT_EQ(recent.value().Get<double>(Op::kSum).value(), 5.5);
  EXPECT_THAT(Copy(quantiles), ElementsAre(2.75, 8));
  EXPECT_EQ(rounded.value(), 1.0000001F);
  EXPECT_GT(info.value().ttl, std::chrono::minutes(59));
  EXPECT_EQ(kept.value().stored.size(), 1U);
  EXPECT_THAT(client.Sums(totals.value().view(), warpfold::ByBlock{1}).value(),
              ElementsAre(10.5, 0, 4));
  EXPECT_EQ(deleted, absl::OkStatus());
  EXPECT_EQ(argmax.value(), 3);
  EXPECT_EQ(wide.value().Sum(x).value(), 14.5);
  EXPECT_EQ(replies.at(0).value().Get<double>(Op::kMax).value(), 8);
  EXPECT_EQ(dot.value(), 80.25);
  EXPECT_EQ(traced.value(), 14.5);
  EXPECT_EQ(secure.status(), absl::OkStatus());
}

}  // namespace
