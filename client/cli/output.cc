#include "client/cli/output.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdio>
#include <span>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "absl/strings/str_join.h"
#include "client/cli/grid.h"
#include "client/formats/file.h"
#include "fmt/compile.h"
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

// Room for any double or 64-bit integer.
using Digits = std::array<char, 32>;

template <typename T>
std::string_view FormatNumber(T number, Digits& digits) {
  return {digits.data(), fmt::format_to(digits.data(), FMT_COMPILE("{}"), number)};
}

void AppendFloat(std::string& text, double value) {
  if (!std::isfinite(value)) {
    text += std::isnan(value) ? "NaN" : value > 0 ? "Infinity" : "-Infinity";
    return;
  }
  Digits digits;
  const std::string_view number = FormatNumber(value, digits);
  text += number;
  if (std::ranges::none_of(number, [](char c) { return c == '.' || c == 'e'; })) text += ".0";
}

// Prints the values from `index` on, as JSON lists nested like `shape`. `text` is scratch space.
void PrintLists(const Result& result, std::span<const int64_t> shape, size_t& index,
                std::string& text, Printer& printer) {
  if (shape.empty()) {
    text.clear();
    AppendValue(text, result.value(index++), Style::kJson);
    printer.Append(text);
    return;
  }
  printer.Append("[");
  for (int64_t i = 0; i < shape[0] && printer.ok(); ++i) {
    if (i > 0) printer.Append(", ");
    PrintLists(result, shape.subspan(1), index, text, printer);
  }
  printer.Append("]");
}

void PrintJson(const Reply& reply, Printer& printer) {
  printer.Append(R"({"backend": )" + FormatText(reply.execution.backend, Style::kJson) +
                 R"(, "results": {)");
  std::string text;
  for (const Result& result : reply.results) {
    if (&result != reply.results.data()) printer.Append(", ");
    printer.Append(FormatText(Name(result.op()), Style::kJson) + ": ");
    size_t index = 0;
    PrintLists(result, result.shape(), index, text, printer);
  }
  printer.Append("}}\n");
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
  std::string text;
  AppendFloat(text, value);
  return text;
}

void AppendValue(std::string& text, const Value& value, Style style) {
  std::visit(
      [&]<typename T>(T held) {
        if constexpr (std::is_same_v<T, std::monostate>) {
          text += "null";
        } else if constexpr (std::is_same_v<T, double>) {
          const bool quoted = style == Style::kJson && !std::isfinite(held);
          if (quoted) text += '"';
          AppendFloat(text, held);
          if (quoted) text += '"';
        } else {
          Digits digits;
          text += FormatNumber(held, digits);
        }
      },
      value);
}

absl::Status Print(std::string_view text) {
  return formats::WriteAll(STDOUT_FILENO, std::as_bytes(std::span(text)),
                           "write to standard output");
}

void PrintMessage(std::string_view text) {
  std::fprintf(stderr, "warpfold: %s\n", Printable(text).c_str());
}

std::optional<size_t> TerminalWidth() {
  constexpr size_t kUsualWidth = 80;
  if (isatty(STDOUT_FILENO) != 1) return std::nullopt;
  winsize size = {};
  return ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col
                                                                         : kUsualWidth;
}

void Printer::Append(std::string_view text) {
  constexpr size_t kPieceBytes = 64 << 10;
  pending_ += text;
  if (pending_.size() >= kPieceBytes) Flush().IgnoreError();
}

absl::Status Printer::Flush() {
  if (ok()) status_ = sink_(pending_);
  pending_.clear();
  return status_;
}

bool PrintReply(const Reply& reply, Style style, std::optional<size_t> terminal_width,
                Printer& printer) {
  if (style == Style::kJson) {
    PrintJson(reply, printer);
    return false;
  }
  if (!reply.results.front().shape().empty())
    return PrintGrids(reply.results, terminal_width, printer);
  Fields results;
  for (const Result& result : reply.results) {
    AppendValue(results.emplace_back(Name(result.op()), "").second, result.value(), style);
  }
  printer.Append(Table(results));
  return false;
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
                         {"pinned_bytes", std::to_string(info.limits.pinned_bytes)},
                         {"memory_bytes", std::to_string(info.limits.memory_bytes)},
                         {"max_queued_requests", std::to_string(info.limits.max_queued_requests)},
                         {"max_calls", std::to_string(info.limits.max_calls)},
                         {"max_bytes_in_flight", std::to_string(info.limits.max_bytes_in_flight)},
                         {"max_groups", std::to_string(info.limits.max_groups)},
                         {"idle_seconds", FormatFloat(info.limits.idle_seconds)}};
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
