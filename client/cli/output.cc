#include "client/cli/output.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <span>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "absl/strings/str_join.h"
#include "fmt/core.h"

namespace warpfold::cli {
namespace {

// The length of the UTF-8 character that starts `text`, or 0 if it is invalid or unsafe to show.
size_t SafeLength(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return lead >= ' ' && lead != 0x7f ? 1 : 0;
  const size_t length = std::countl_one(lead);
  if (length < 2 || length > 4 || length > text.size()) return 0;
  char32_t code = lead & (0x7f >> length);
  for (const char next : text.substr(1, length - 1)) {
    if ((next & 0xc0) != 0x80) return 0;
    code = code << 6 | (next & 0x3f);
  }
  // The least code of each length rules out overlong forms, and the C1 controls.
  const char32_t least = length == 2 ? 0xa0 : length == 3 ? 0x800 : 0x10000;
  const bool valid = code >= least && code <= 0x10ffff && (code < 0xd800 || code > 0xdfff);
  const bool reorders = (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
  return valid && !reorders ? length : 0;
}

// Names, and values that are already formatted.
using Fields = std::vector<std::pair<std::string_view, std::string>>;

std::string FormatText(std::string_view text, Style style) {
  if (style == Style::kTable) return Printable(text);
  std::string quoted = "\"";
  for (const char c : Printable(text)) {
    if (c == '"' || c == '\\') quoted += '\\';
    quoted += c;
  }
  return quoted + '"';
}

std::string JsonObject(const Fields& fields) {
  const auto append = [](std::string* out, const Fields::value_type& field) {
    *out += fmt::format("\"{}\": {}", field.first, field.second);
  };
  return "{" + absl::StrJoin(fields, ", ", append) + "}";
}

std::string Table(const Fields& fields) {
  size_t width = 0;
  for (const auto& [name, value] : fields) width = std::max(width, name.size());
  std::string table;
  for (const auto& [name, value] : fields) table += fmt::format("{:{}}  {}\n", name, width, value);
  return table;
}

std::string FormatValue(const Value& value, Style style) {
  return std::visit(
      [style]<typename T>(T held) -> std::string {
        if constexpr (std::is_same_v<T, std::monostate>) {
          return "null";
        } else if constexpr (std::is_same_v<T, double>) {
          return std::isfinite(held) ? FormatFloat(held) : FormatText(FormatFloat(held), style);
        } else {
          return fmt::format("{}", held);
        }
      },
      value);
}

// The values from `index` on, as lists nested like `shape`.
std::string FormatValues(const Result& result, std::span<const int64_t> shape, size_t& index,
                         Style style) {
  if (shape.empty()) return FormatValue(result.value(index++), style);
  std::string list = "[";
  for (int64_t i = 0; i < shape[0]; ++i) {
    list.append(i > 0 ? ", " : "").append(FormatValues(result, shape.subspan(1), index, style));
  }
  return list + "]";
}

}  // namespace

std::string Printable(std::string_view text) {
  std::string printable;
  while (!text.empty()) {
    const size_t length = SafeLength(text);
    printable += length > 0 ? std::string(text.substr(0, length))
                            : fmt::format("\\x{:02x}", static_cast<unsigned char>(text[0]));
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return printable;
}

std::string FormatFloat(double value) {
  if (std::isnan(value)) return "NaN";
  if (std::isinf(value)) return value > 0 ? "Infinity" : "-Infinity";
  const std::string text = fmt::format("{}", value);
  return text.find_first_of(".e") == std::string::npos ? text + ".0" : text;
}

std::string FormatReply(const Reply& reply, Style style) {
  Fields results;
  for (const Result& result : reply.results) {
    size_t index = 0;
    results.emplace_back(Name(result.op()), FormatValues(result, result.shape(), index, style));
  }
  if (style == Style::kTable) return Table(results);
  return JsonObject({{"backend", FormatText(reply.execution.backend, style)},
                     {"results", JsonObject(results)}}) +
         "\n";
}

std::string FormatInfo(const ServerInfo& info, Style style) {
  std::vector<std::string> ops;
  ops.reserve(info.ops.size());
  for (const Op op : info.ops) ops.push_back(FormatText(Name(op), style));
  const std::string op_list = absl::StrJoin(ops, ", ");
  Fields fields = {{"version", FormatText(info.version, style)},
                   {"instance", FormatText(info.instance, style)},
                   {"backend", FormatText(info.backend, style)},
                   {"device", FormatText(info.device, style)},
                   {"device_memory_bytes", std::to_string(info.device_memory_bytes)}};
  const Fields limits = {{"max_message_bytes", std::to_string(info.limits.max_message_bytes)},
                         {"max_batch_requests", std::to_string(info.limits.max_batch_requests)},
                         {"max_rank", std::to_string(info.limits.max_rank)},
                         {"streams", std::to_string(info.limits.streams)},
                         {"pinned_bytes", std::to_string(info.limits.pinned_bytes)}};
  if (style == Style::kJson) {
    fields.emplace_back("limits", JsonObject(limits));
    fields.emplace_back("operations", "[" + op_list + "]");
    return JsonObject(fields) + "\n";
  }
  fields.insert(fields.end(), limits.begin(), limits.end());
  fields.emplace_back("operations", op_list);
  return Table(fields);
}

std::string FormatHealthy(Style style) {
  return (style == Style::kJson ? JsonObject({{"status", "\"SERVING\""}}) : "SERVING") + "\n";
}

}  // namespace warpfold::cli
