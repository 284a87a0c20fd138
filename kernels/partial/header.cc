#include "kernels/partial/header.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <utility>
#include <variant>

#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "kernels/partial/box.h"
#include "kernels/partial/bytes.h"
#include "kernels/reducers/errors.h"
#include "kernels/types/status_macros.h"

namespace warpfold::partial {
namespace {

using core::Invalid;

using Kind = Header::Kind;

// These keep a header within one frame.
constexpr int64_t kMaxOperations = 1024;
constexpr int64_t kMaxRank = 64;

// Enums are stored by name, so their values are free to change.
template <class Enum>
struct Named {
  Enum value;
  std::string_view name;
};

constexpr auto kKinds = std::to_array<Named<Kind>>({{Kind::kNone, "none"},
                                                    {Kind::kAxes, "axes"},
                                                    {Kind::kBlock, "block"},
                                                    {Kind::kOffsets, "offsets"},
                                                    {Kind::kKeys, "keys"}});

constexpr auto kPolicies = std::to_array<Named<NanPolicy>>({{NanPolicy::kPropagate, "propagate"},
                                                            {NanPolicy::kSkip, "skip"},
                                                            {NanPolicy::kError, "error"}});

template <class Enum, size_t kSize>
std::string_view NameOf(const std::array<Named<Enum>, kSize>& table, Enum value) {
  return std::ranges::find(table, value, &Named<Enum>::value)->name;
}

absl::Status Malformed() { return Invalid("its header is malformed"); }

template <class Row, size_t kSize>
absl::StatusOr<Row> ReadNamed(ByteReader& reader, const std::array<Row, kSize>& table,
                              const char* what) {
  const std::string_view name = reader.Name();
  if (!reader.ok()) return Malformed();
  const auto row = std::ranges::find(table, name, &Row::name);
  if (row != table.end()) return *row;
  return Invalid("it names an unknown %s, \"%s\"", what,
                 absl::CHexEscape(std::string(name.substr(0, 32))));
}

void PutDouble(double value, std::string& out) { PutFixed(core::ToBits(value + 0.0), 8, out); }
double ReadDouble(ByteReader& reader) { return core::FromBits(reader.Fixed(8)); }

void PutList(std::span<const int64_t> values, std::string& out) {
  PutVarint(values.size(), out);
  for (const int64_t value : values) PutSigned(value, out);
}

std::vector<int64_t> ReadList(ByteReader& reader) {
  std::vector<int64_t> values(reader.Size(kMaxRank));
  for (int64_t& value : values) value = reader.Signed();
  return values;
}

using core::IsOpen;

// The most elements that a whole can have.
int64_t Capacity(std::span<const int64_t> shape) {
  return IsOpen(shape) ? INT64_MAX - 1 : Product(shape);
}

absl::Status CheckOperations(const core::Plan& plan) {
  if (std::ssize(plan.ops) > kMaxOperations) {
    return Invalid("a partial state holds at most %d operations, but there are %d", kMaxOperations,
                   plan.ops.size());
  }
  return core::CheckPartialStates(plan.ops, {.range = plan.order.range});
}

void SetGrouping(const core::GroupedPlan& whole, Header& header) {
  if (const auto* by = std::get_if<ByAxes>(&whole.grouping())) {
    header.kind = Kind::kAxes;
    for (const int64_t axis : by->axes) {
      header.parameters.push_back(axis < 0 ? axis + std::ssize(whole.shape()) : axis);
    }
    std::ranges::sort(header.parameters);
  } else if (const auto* block = std::get_if<ByBlock>(&whole.grouping())) {
    header.kind = Kind::kBlock;
    header.parameters = {block->size};
  } else if (whole.keys() != nullptr) {
    header.kind = Kind::kKeys;
    header.parameters = {whole.keys()->rank, whole.keys()->groups};
  } else if (!whole.offsets().empty()) {
    uint64_t hash = 0;
    for (const int64_t offset : whole.offsets()) hash = Mix(hash + offset);
    header.kind = Kind::kOffsets;
    header.parameters = {std::ssize(whole.offsets()) - 1, static_cast<int64_t>(hash)};
  }
}

absl::StatusOr<core::Grouping> GroupingOf(const Header& header) {
  const std::vector<int64_t>& given = header.parameters;
  switch (header.kind) {
    case Kind::kNone:
      if (given.empty()) return core::Whole{};
      break;
    case Kind::kAxes:
      if (std::ranges::is_sorted(given) && (given.empty() || given[0] >= 0)) {
        return ByAxes{given};
      }
      break;
    case Kind::kBlock:
      if (given.size() == 1) return ByBlock{given[0]};
      break;
    case Kind::kOffsets:  // Keys of rank 1 give results of the same shape.
      if (given.size() == 2) return core::ByKeys{.rank = 1, .groups = given[0]};
      break;
    case Kind::kKeys:
      if (given.size() == 2 && given[0] >= 0 && given[0] <= kMaxRank) {
        return core::ByKeys{.rank = static_cast<int>(given[0]), .groups = given[1]};
      }
      break;
  }
  return Malformed();
}

std::string DescribeGrouping(const Header& header) {
  const std::vector<int64_t>& given = header.parameters;
  switch (header.kind) {
    case Kind::kAxes:
      return absl::StrFormat("axes [%s]", absl::StrJoin(given, ", "));
    case Kind::kBlock:
      return absl::StrFormat("blocks of %d", given[0]);
    case Kind::kOffsets:
      return absl::StrFormat("%d segments by offsets with the hash %016x", given[0], given[1]);
    case Kind::kKeys:
      return absl::StrFormat("%d groups by keys of rank %d", given[1], given[0]);
    case Kind::kNone:
      break;
  }
  return "none";
}

// Everything that states must agree on, in words that lose nothing.
std::vector<std::pair<const char*, std::string>> Terms(const Header& header) {
  const core::Query& query = header.query;
  const auto number = [](double value) { return absl::StrFormat("%.17g", value); };
  const auto flag = [](bool value) { return value ? "true" : "false"; };
  const auto name = [](std::string* out, Op op) { out->append(core::Info(op).name); };
  const Range range = query.order.range.value_or(Range{});
  return {{"operations", absl::StrJoin(query.ops, ",", name)},
          {"element type", std::string(core::Info(query.a).name)},
          {"second array", std::string(query.b ? core::Info(*query.b).name : "none")},
          {"NaN policy", std::string(NameOf(kPolicies, query.options.nan))},
          {"ddof", std::to_string(query.options.ddof)},
          {"as_float", flag(query.options.as_float)},
          {"rtol", number(query.options.rtol)},
          {"atol", number(query.options.atol)},
          {"equal_nan", flag(query.options.equal_nan)},
          {"result_dtype", std::string(Name(query.options.result_dtype))},
          {"bins", std::to_string(query.order.bins)},
          {"range", absl::StrFormat("[%s, %s]", number(range.low), number(range.high))},
          {"global shape", absl::StrFormat("[%s]", absl::StrJoin(header.shape, ", "))},
          {"grouping", DescribeGrouping(header)}};
}

absl::StatusOr<core::Query> ReadQuery(ByteReader& reader) {
  core::Query query;
  query.ops.resize(reader.Size(kMaxOperations));
  for (Op& op : query.ops) {
    WARPFOLD_ASSIGN_OR_RETURN(const auto row, ReadNamed(reader, core::kOps, "operation"));
    op = row.op;
  }
  const int64_t arrays = reader.Size(2);
  for (int i = 0; i < arrays; ++i) {
    WARPFOLD_ASSIGN_OR_RETURN(const auto row, ReadNamed(reader, core::kDTypes, "element type"));
    (i == 0 ? query.a : query.b.emplace()) = row.dtype;
  }
  WARPFOLD_ASSIGN_OR_RETURN(const auto policy, ReadNamed(reader, kPolicies, "NaN policy"));
  query.options = {.nan = policy.value,
                   .ddof = reader.Size(),
                   .as_float = reader.Size(1) != 0,
                   .rtol = ReadDouble(reader),
                   .atol = ReadDouble(reader),
                   .equal_nan = reader.Size(1) != 0};
  if (const int64_t bins = reader.Size(); bins > 0) {
    query.order.bins = bins;
    query.order.range = {.low = ReadDouble(reader), .high = ReadDouble(reader)};
  }
  return query;
}

// What a state records of a plan.
core::Query QueryOf(const core::Plan& plan) {
  const core::Layout& layout = plan.layout;
  core::Query query{.ops = plan.ops, .a = layout.a, .options = layout.options};
  if (layout.paired) query.b = layout.b;
  if (plan.Uses(core::Method::kHistogram)) {
    query.order = {.bins = plan.order.bins, .range = plan.order.range};
  }
  return query;
}

}  // namespace

absl::Status CheckWholeShape(std::span<const int64_t> shape) {
  if (std::ssize(shape) > kMaxRank) {
    return Invalid("a partial state has at most %d axes, but there are %d", kMaxRank, shape.size());
  }
  int64_t size = 1;  // Leaving out zeros, so that no product of some extents overflows.
  for (const int64_t extent : shape.subspan(IsOpen(shape) ? 1 : 0)) {
    if (extent < 0) {
      return Invalid("the global shape [%s] has a negative extent; only the first may be -1",
                     absl::StrJoin(shape, ", "));
    }
    size = core::SaturatingProduct(size, std::max<int64_t>(extent, 1));
  }
  if (size < INT64_MAX) return absl::OkStatus();
  return Invalid("the global shape [%s] has too many elements", absl::StrJoin(shape, ", "));
}

absl::StatusOr<Header> Header::Of(const core::GroupedPlan& whole) {
  WARPFOLD_RETURN_IF_ERROR(CheckOperations(whole.plan()));
  Header header{.query = QueryOf(whole.plan()), .shape = whole.shape()};
  SetGrouping(whole, header);
  return header;
}

std::string Header::Encode() const {
  std::string out;
  PutVarint(query.ops.size(), out);
  for (const Op op : query.ops) PutName(core::Info(op).name, out);
  PutVarint(query.b ? 2 : 1, out);
  PutName(core::Info(query.a).name, out);
  if (query.b) PutName(core::Info(*query.b).name, out);
  PutName(NameOf(kPolicies, query.options.nan), out);
  PutVarint(query.options.ddof, out);
  PutVarint(query.options.as_float ? 1 : 0, out);
  PutDouble(query.options.rtol, out);
  PutDouble(query.options.atol, out);
  PutVarint(query.options.equal_nan ? 1 : 0, out);
  PutVarint(query.order.range ? query.order.bins : 0, out);
  if (query.order.range) {
    PutDouble(query.order.range->low, out);
    PutDouble(query.order.range->high, out);
  }
  PutList(shape, out);
  PutName(NameOf(kKinds, kind), out);
  PutList(parameters, out);
  PutVarint(covered, out);
  PutFixed(signature, 8, out);
  if (query.options.result_dtype != DType::kF64) PutName(Name(query.options.result_dtype), out);
  return out;
}

absl::StatusOr<Header> Header::Decode(std::string_view bytes) {
  ByteReader reader(bytes);
  Header header;
  WARPFOLD_ASSIGN_OR_RETURN(header.query, ReadQuery(reader));
  header.shape = ReadList(reader);
  WARPFOLD_ASSIGN_OR_RETURN(const auto named, ReadNamed(reader, kKinds, "grouping"));
  header.kind = named.value;
  header.parameters = ReadList(reader);
  header.covered = reader.Size();
  header.signature = reader.Fixed(8);
  if (!reader.rest().empty()) {
    WARPFOLD_ASSIGN_OR_RETURN(const auto row, ReadNamed(reader, core::kDTypes, "result type"));
    header.query.options.result_dtype = row.dtype;
  }
  if (!reader.ok() || header.signature >= kSignatureModulus) return Malformed();

  WARPFOLD_ASSIGN_OR_RETURN(const core::GroupedPlan plan, header.MakePlan());
  header.query = QueryOf(plan.plan());
  if (header.Encode() != bytes) return Malformed();
  if (header.covered > Capacity(header.shape)) {
    return Invalid("it holds %d elements, but the whole has only %d", header.covered,
                   Capacity(header.shape));
  }
  return header;
}

absl::StatusOr<core::GroupedPlan> Header::MakePlan() const {
  WARPFOLD_RETURN_IF_ERROR(CheckWholeShape(shape));
  WARPFOLD_ASSIGN_OR_RETURN(core::Grouping grouping, GroupingOf(*this));
  WARPFOLD_ASSIGN_OR_RETURN(core::GroupedPlan plan,
                            core::GroupedPlan::Make(query, shape, std::move(grouping)));
  WARPFOLD_RETURN_IF_ERROR(CheckOperations(plan.plan()));
  if (IsOpen(plan.result_shape())) {
    return Invalid(
        "the global shape's first extent cannot be -1, because the results' depends on it");
  }
  for (const Op op : query.ops) {
    if (plan.Values(op, 0) == INT64_MAX) {
      return Invalid("%s of the whole has too many values", std::string(core::Info(op).name));
    }
  }
  return plan;
}

absl::Status Header::Merge(const Header& other) {
  const auto mine = Terms(*this);
  const auto theirs = Terms(other);
  if (const auto [first, second] = std::ranges::mismatch(mine, theirs); first != mine.end()) {
    return Invalid("it differs from the first state in its %s: %s, not %s", first->first,
                   second->second, first->second);
  }
  if (other.covered > Capacity(shape) - covered) {
    return Invalid("it adds %d elements to %d, but the whole has only %d; is a part there twice?",
                   other.covered, covered, Capacity(shape));
  }
  covered += other.covered;
  signature = (signature + other.signature) % kSignatureModulus;
  return absl::OkStatus();
}

absl::Status Header::CheckCover() const {
  if (IsOpen(shape)) return absl::OkStatus();
  if (covered < Product(shape)) {
    return Invalid("the states hold only %d of the whole's %d elements; a part is missing", covered,
                   Product(shape));
  }
  if (signature == Box::Around(shape).Signature()) return absl::OkStatus();
  return Invalid("the parts overlap, and leave other elements out; check their origins");
}

std::vector<bool> Header::PositionAxes() const {
  std::vector<bool> flags(shape.size(), kind == Kind::kNone || kind == Kind::kBlock);
  if (kind == Kind::kAxes) {
    for (const int64_t axis : parameters) flags[axis] = true;
  } else if (kind == Kind::kOffsets || kind == Kind::kKeys) {
    std::fill_n(flags.begin(), kind == Kind::kKeys ? parameters[0] : 1, true);
  }
  return flags;
}

int64_t Header::Positions() const {
  if (IsOpen(shape)) return INT64_MAX;
  int64_t positions = 1;
  for (const Box::Axis& axis : Box::Around(shape).Select(PositionAxes(), true).axes) {
    positions *= axis.extent;
  }
  return positions;
}

}  // namespace warpfold::partial
