#include "client/cli/named_operations.h"

#include <algorithm>
#include <array>
#include <string_view>

#include "client/cli/flags.h"
#include "client/cli/output/formatting.h"
#include "client/src/status.h"
#include "kernels/types/names.h"

namespace warpfold::cli {
namespace {

struct Part {
  Op whole;
  Op op;
  std::string_view key;
};

constexpr auto kParts = std::to_array<Part>({{Op::kTopk, Op::kTopk, "values"},
                                             {Op::kTopk, Op::kArgtopk, "indices"},
                                             {Op::kHistogram, Op::kHistogramEdges, "edges"},
                                             {Op::kHistogram, Op::kHistogram, "counts"},
                                             {Op::kHistogram, Op::kHistogramBelow, "below"},
                                             {Op::kHistogram, Op::kHistogramAbove, "above"}});

// Empty for an operation that gives one array.
std::span<const Part> PartsOf(Op whole) {
  const auto* first = std::ranges::find(kParts, whole, &Part::whole);
  return {first, static_cast<size_t>(std::ranges::count(kParts, whole, &Part::whole))};
}

Op WholeOf(Op op) {
  const auto* part = std::ranges::find(kParts, op, &Part::op);
  return part != kParts.end() ? part->whole : op;
}

absl::StatusOr<Op> ParseNamedOp(const std::string& name) {
  if (const absl::StatusOr<Op> op = ParseOp(name); op.ok()) {
    if (WholeOf(*op) == *op) return *op;
    return internal::Invalid("{} comes with {}; ask for that", name, Name(WholeOf(*op)));
  }
  std::vector<std::string_view> names;
  for (const Op op : NamedOps()) names.push_back(Name(op));
  return internal::Invalid("unknown operation '{}'; {}", name, core::SuggestName(name, names));
}

// Prints the values from `index` on, as lists nested like `shape`.
void PrintLists(const Result& result, std::span<const int64_t> shape, size_t& index,
                Printer& printer) {
  if (shape.empty()) {
    const Cell value = CellOf(result, index++);
    const Json json = ToJson(value);
    return printer.Append(json.is_string() ? Dump(json) : FormatValue(value));
  }
  printer.Append("[");
  for (int64_t i = 0; i < shape[0] && printer.ok(); ++i) {
    if (i > 0) printer.Append(", ");
    PrintLists(result, shape.subspan(1), index, printer);
  }
  printer.Append("]");
}

void PrintResult(const Result& result, Printer& printer) {
  size_t index = 0;
  PrintLists(result, result.shape(), index, printer);
}

}  // namespace

std::vector<Op> NamedOps() {
  std::vector<Op> ops(AllOps().begin(), AllOps().end());
  std::erase_if(ops, [](Op op) { return WholeOf(op) != op; });
  return ops;
}

absl::StatusOr<std::vector<Op>> ParseOps(const std::string& text) {
  std::vector<Op> ops;
  for (const std::string& name : SplitList(text)) {
    WARPFOLD_ASSIGN_OR_RETURN(const Op op, ParseNamedOp(name));
    if (std::ranges::count(ops, op) == 0) ops.push_back(op);
  }
  return ops;
}

std::vector<Op> WithParts(std::span<const Op> named) {
  std::vector<Op> ops;
  for (const Op op : named) {
    if (PartsOf(op).empty()) ops.push_back(op);
    for (const Part& part : PartsOf(op)) ops.push_back(part.op);
  }
  return ops;
}

Json JsonResults(std::span<const Op> named, const Reply& reply) {
  const auto values_of = [&reply](Op op) {
    const Result& result = *reply.Find(op);
    Json values = Json::array();
    for (size_t i = 0; i < result.size(); ++i) values.push_back(ToJson(CellOf(result, i)));
    return result.shape().empty() ? values[0] : values;
  };
  Json results;
  for (const Op op : named) {
    Json& result = results[std::string(Name(op))];
    if (PartsOf(op).empty()) result = values_of(op);
    for (const Part& part : PartsOf(op)) result[std::string(part.key)] = values_of(part.op);
  }
  return results;
}

absl::Status CheckPrintsAsJson(const Reply& reply) {
  constexpr int64_t kMostEmptyLists = 1 << 24;
  for (const Result& result : reply.results) {
    const Shape& shape = result.shape();
    const std::span<const int64_t> outer(shape.begin(), std::ranges::find(shape, 0));
    if (result.size() == 0 && ByteSize(DType::kU8, outer).value_or(INT64_MAX) > kMostEmptyLists) {
      return internal::Invalid(
          "{} has shape {} and no values, and JSON takes at most {} empty lists; save it with -o",
          Name(result.op()), ToString(shape), kMostEmptyLists);
    }
  }
  return absl::OkStatus();
}

void PrintJsonResults(std::span<const Op> named, const Reply& reply, Printer& printer) {
  printer.Append("{");
  for (const Op& op : named) {
    printer.Append((&op == named.data() ? "" : ", ") + Dump(Name(op)) + ": ");
    const std::span<const Part> parts = PartsOf(op);
    for (const Part& part : parts) {
      printer.Append((&part == parts.data() ? "{" : ", ") + Dump(part.key) + ": ");
      PrintResult(*reply.Find(part.op), printer);
    }
    if (parts.empty()) {
      PrintResult(*reply.Find(op), printer);
    } else {
      printer.Append("}");
    }
  }
  printer.Append("}");
}

}  // namespace warpfold::cli
