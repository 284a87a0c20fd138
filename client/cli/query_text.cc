#include "client/cli/query_text.h"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "absl/strings/ascii.h"
#include "client/cli/flags.h"
#include "client/src/status.h"

namespace warpfold::cli {
namespace {

using internal::Invalid;
using Is = TableQuery::Is;

// A longer spelling comes before its start. A space stands for any run of them.
constexpr std::array<std::pair<std::string_view, Is>, 12> kComparisons = {{
    {"==", Is::kEqual},
    {"=", Is::kEqual},
    {"!=", Is::kNotEqual},
    {"<>", Is::kNotEqual},
    {"<=", Is::kLessEqual},
    {"<", Is::kLess},
    {">=", Is::kGreaterEqual},
    {">", Is::kGreater},
    {" not in", Is::kNotIn},
    {" in", Is::kIn},
    {" is not null", Is::kNotNull},
    {" is null", Is::kNull},
}};

struct Word {
  std::string text;
  bool quoted = false;
};

class Scanner {
 public:
  explicit Scanner(std::string_view text) : rest_(text) {}

  bool AtEnd() {
    SkipSpaces();
    return rest_.empty();
  }

  bool Take(char mark) {
    if (AtEnd() || rest_[0] != mark) return false;
    rest_.remove_prefix(1);
    return true;
  }

  // Text in quotes, where a doubled quote stands for itself, or else text up to one of `ends`. It
  // is absent if there is none, or if a quote stays open.
  std::optional<Word> TakeWord(std::string_view ends) {
    return AtQuote() ? TakeQuoted() : TakeBare(std::min(rest_.find_first_of(ends), rest_.size()));
  }

  // Words between commas.
  std::optional<std::vector<Word>> TakeList(std::string_view ends) {
    std::vector<Word> words;
    do {
      std::optional<Word> word = TakeWord(ends);
      if (!word) return std::nullopt;
      words.push_back(*std::move(word));
    } while (Take(','));
    return words;
  }

  // The same, in any one pair of brackets or in none.
  std::optional<std::vector<Word>> TakeSet() {
    for (const std::string_view pair : {"()", "[]", "{}"}) {
      if (!Take(pair[0])) continue;
      std::optional<std::vector<Word>> words = TakeList(std::string{',', pair[1]});
      return Take(pair[1]) ? words : std::nullopt;
    }
    return TakeList(",");
  }

  // A sign is sought before a word, so that "time in ms > 3" has its plain meaning.
  std::optional<Word> TakeColumn() {
    if (AtQuote()) return TakeQuoted();
    size_t end = rest_.find_first_of("=!<>");
    if (end < rest_.find_first_of("'\"")) return TakeBare(end);
    for (end = 0; end < rest_.size() && !Scanner(rest_.substr(end)).TakeComparison();) ++end;
    return TakeBare(end);
  }

  std::optional<Is> TakeComparison() {
    for (const auto& [spelling, comparison] : kComparisons) {
      Scanner ahead = *this;
      if (spelling[0] != ' ') ahead.SkipSpaces();
      const bool matches = std::ranges::all_of(spelling, [&ahead](char c) {
        if (ahead.rest_.empty() || absl::ascii_tolower(ahead.rest_[0]) != c) return false;
        ahead.rest_.remove_prefix(1);
        if (c == ' ') ahead.SkipSpaces();
        return true;
      });
      const bool ends = ahead.rest_.empty() || spelling[0] != ' ' || ahead.rest_[0] == ' ' ||
                        ahead.rest_[0] == '(' || ahead.rest_[0] == '[';
      if (!matches || !ends) continue;
      *this = ahead;
      return comparison;
    }
    return std::nullopt;
  }

 private:
  void SkipSpaces() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\n"), rest_.size()));
  }

  bool AtQuote() { return !AtEnd() && (rest_[0] == '"' || rest_[0] == '\''); }

  std::optional<Word> TakeQuoted() {
    const char quote = rest_[0];
    Word word{.quoted = true};
    while (rest_.starts_with(quote)) {
      const size_t end = rest_.find(quote, 1);
      if (end == std::string_view::npos) return std::nullopt;
      word.text += rest_.substr(1, end);
      rest_.remove_prefix(end + 1);
    }
    word.text.pop_back();
    return word;
  }

  std::optional<Word> TakeBare(size_t length) {
    Word word{std::string(rest_.substr(0, length))};
    rest_.remove_prefix(length);
    absl::StripAsciiWhitespace(&word.text);
    return word.text.empty() ? std::nullopt : std::optional(word);
  }

  std::string_view rest_;
};

// Takes the numbers that follow the column of a quantile, a top-k or a histogram.
absl::Status SetNumbers(std::string_view op, std::span<const Word> numbers, Options& options) {
  if (op == "quantile") {
    if (numbers.empty()) return Invalid("quantile needs its q, as in 'quantile(ms,0.99)'");
    for (const Word& q : numbers) {
      WARPFOLD_ASSIGN_OR_RETURN(options.q.emplace_back(), ParseFloat(op, q.text));
    }
  } else if (op.ends_with("topk")) {
    if (numbers.size() != 1) return Invalid("{0} needs its k, as in '{0}(ms,3)'", op);
    WARPFOLD_ASSIGN_OR_RETURN(options.k, ParseInteger(op, numbers[0].text));
  } else if (numbers.size() == 2 || numbers.size() > 3) {
    return Invalid("{0} takes bins and a range, as in '{0}(ms,10,0,500)'", op);
  } else if (!numbers.empty()) {
    WARPFOLD_ASSIGN_OR_RETURN(options.bins, ParseInteger(op, numbers[0].text));
    if (numbers.size() == 1) return absl::OkStatus();
    Range& range = options.range.emplace();
    WARPFOLD_ASSIGN_OR_RETURN(range.low, ParseFloat(op, numbers[1].text));
    WARPFOLD_ASSIGN_OR_RETURN(range.high, ParseFloat(op, numbers[2].text));
  }
  return absl::OkStatus();
}

absl::StatusOr<TableQuery::Aggregate> MakeAggregate(const std::string& name,
                                                    std::span<const Word> words,
                                                    const Options& options) {
  TableQuery::Aggregate aggregate{.options = options};
  WARPFOLD_ASSIGN_OR_RETURN(aggregate.op, ParseOp(name));
  const core::Method method = core::Info(aggregate.op).method;
  if (!words.empty() && aggregate.op != Op::kMedian &&
      (method == core::Method::kRanks || method == core::Method::kHistogram)) {
    WARPFOLD_RETURN_IF_ERROR(SetNumbers(Name(aggregate.op), words.subspan(1), aggregate.options));
    words = words.first(1);
  }
  for (const Word& word : words) {
    if (word.quoted || word.text != "*") aggregate.columns.push_back(word.text);
  }
  return aggregate;
}

absl::Status CheckBareValue(const std::string& value) {
  const std::string lower = absl::AsciiStrToLower(value);
  if (lower == "null") return Invalid("nothing equals null; write 'is null', or quote the word");
  const auto has = [&](std::string_view part) { return lower.find(part) != std::string::npos; };
  if (!has(" and ") && !has(" or ") && lower.find_first_of("=<>") == std::string::npos) {
    return absl::OkStatus();
  }
  return Invalid("--where takes one condition, so give it again for each; or quote '{}'", value);
}

}  // namespace

absl::StatusOr<std::vector<TableQuery::Aggregate>> ParseAggregates(std::string_view text,
                                                                   const Options& options) {
  absl::Status malformed = Invalid(
      "'{}' is no list of aggregates; write one as 'count(),sum(qty)', with quotes around a name "
      "that has a comma or a bracket",
      text);
  std::vector<TableQuery::Aggregate> aggregates;
  for (Scanner scanner(text); !scanner.AtEnd();) {
    if (!aggregates.empty() && !scanner.Take(',')) return malformed;
    const std::optional<Word> name = scanner.TakeWord("(),");
    if (!name || !scanner.Take('(')) return malformed;
    std::optional<std::vector<Word>> words = std::vector<Word>();
    if (!scanner.Take(')')) {
      words = scanner.TakeList("(),");
      if (!words || !scanner.Take(')')) return malformed;
    }
    WARPFOLD_ASSIGN_OR_RETURN(aggregates.emplace_back(),
                              MakeAggregate(name->text, *words, options));
  }
  return aggregates;
}

absl::StatusOr<std::vector<std::string>> ParseNames(std::string_view text) {
  Scanner scanner(text);
  const std::optional<std::vector<Word>> words = scanner.TakeList(",");
  if (!words || !scanner.AtEnd())
    return Invalid("'{}' is no list of columns, such as shop,day", text);
  std::vector<std::string> names;
  for (const Word& word : *words) {
    if (std::ranges::count(names, word.text) > 0)
      return Invalid("'{}' names the column '{}' twice", text, word.text);
    names.push_back(word.text);
  }
  return names;
}

absl::StatusOr<TypedCondition> ParseCondition(std::string_view text) {
  absl::Status malformed = Invalid(
      "'{}' is no condition; write one as 'qty > 3', 'shop in a,b' or 'price is not null'", text);
  Scanner scanner(text);
  const std::optional<Word> column = scanner.TakeColumn();
  const std::optional<Is> comparison = scanner.TakeComparison();
  if (!column || !comparison) return malformed;
  std::optional<std::vector<Word>> words = std::vector<Word>();
  if (comparison == Is::kIn || comparison == Is::kNotIn) {
    words = scanner.TakeSet();
  } else if (comparison < Is::kIn) {
    const std::optional<Word> value = scanner.TakeWord("");
    if (!value) return malformed;
    words->push_back(*value);
  }
  if (!words || !scanner.AtEnd()) return malformed;

  TypedCondition typed{{column->text, *comparison}};
  for (const Word& word : *words) {
    typed.condition.values.emplace_back(word.text);
    if (word.quoted) continue;
    WARPFOLD_RETURN_IF_ERROR(CheckBareValue(word.text));
    const bool number = ParseFloat("", word.text).ok();
    typed.orders_numbers = number && comparison >= Is::kLess && comparison < Is::kIn;
    if (!number && comparison < Is::kIn) typed.bare_word = word.text;
  }
  return typed;
}

}  // namespace warpfold::cli
