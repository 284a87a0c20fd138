// Reads the aggregates and conditions of `warpfold query`. Every error is INVALID_ARGUMENT.

#ifndef WARPFOLD_CLIENT_CLI_QUERY_TEXT_H_
#define WARPFOLD_CLIENT_CLI_QUERY_TEXT_H_

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "warpfold/table.h"

namespace warpfold::cli {

// Such as "count(), sum(qty), quantile(ms, 0.99)". All get `options`, besides their own numbers.
absl::StatusOr<std::vector<TableQuery::Aggregate>> ParseAggregates(std::string_view text,
                                                                   const Options& options);

// Different names between commas. As in the others, one may be in quotes.
absl::StatusOr<std::vector<std::string>> ParseNames(std::string_view text);

struct TypedCondition {
  TableQuery::Condition condition;  // Its values are strings, which the server reads.
  // Whether it orders by a number that is not in quotes. Against strings, that is a mistake.
  bool orders_numbers = false;
  // Its one value, if that is neither in quotes nor a number. It may be meant as a column.
  std::optional<std::string> bare_word;
};

// Such as "qty > 3", "shop in a, b" or "price is not null".
absl::StatusOr<TypedCondition> ParseCondition(std::string_view text);

}  // namespace warpfold::cli

#endif  // WARPFOLD_CLIENT_CLI_QUERY_TEXT_H_
