#include "client/formats/text/rows.h"

#include <algorithm>

#include "arrow/csv/parser.h"
#include "client/formats/io/arrow_io.h"
#include "client/src/status.h"

namespace warpfold::formats {
namespace {

using internal::Invalid;

constexpr size_t kMaxLineBytes = 4 << 20;
constexpr size_t kRowsAtOnce = 128;
constexpr size_t kNone = std::string::npos;

absl::Status BadQuote(int64_t line, std::string_view what) {
  return Invalid("line {}: {}; if quotes are plain characters here, give --no-quotes", line, what);
}

// Such as ----+----, which sets a header off.
bool IsRule(const Row& row) {
  const auto is_drawn = [](const Field& cell) {
    return cell.text.find_first_not_of("-=+:| ") == kNone;
  };
  const std::string_view last = row[row.filled - 1];
  return last.size() > 2 && (last[1] == '-' || last[1] == '=') &&
         std::ranges::all_of(row.fields, is_drawn);
}

class Splitter {
 public:
  Splitter(Decoder decode, TextOptions options)
      : decode_(std::move(decode)), options_(std::move(options)) {}

  absl::StatusOr<RowSpan> Next() {
    for (rows_.clear(); rows_.size() < kRowsAtOnce; unread_ = unread_.subspan(width_)) {
      if (unread_.empty() && rows_.empty()) WARPFOLD_RETURN_IF_ERROR(NextBlock());
      if (unread_.empty()) break;
      const Row row = Describe(unread_.first(width_));
      if (row.is_comment && row.last_line > row.line) {
        if (rows_.empty()) return BadQuote(line_, "a comment opens a quote");
        break;  // The caller may want no more than the rows above it.
      }
      line_ = row.last_line + 1;
      const bool is_missing_cell = width_ == 1 && row.has_quotes;  // It is "".
      after_gap_ = row.filled > 0 ? IsRule(row) : !is_missing_cell;
      if (!after_gap_) rows_.push_back(row);
    }
    return rows_;
  }

 private:
  Row Describe(std::span<const Field> fields) const {
    Row row = {line_, line_, fields, width_, after_gap_};
    for (const auto& [text, quoted] : row.fields.first(has_quotes_ ? width_ : 0)) {
      row.has_quotes |= quoted;
      for (size_t i = 0; quoted && i < text.size(); ++i) {
        if (text[i] == '\r' ? text.substr(i, 2) != "\r\n" : text[i] == '\n') ++row.last_line;
      }
    }
    while (row.filled > 0 && row[row.filled - 1].empty()) --row.filled;
    const auto& [first, quoted] = row.fields[0];
    if (!first.starts_with('#') || quoted || options_.comments == false) return row;
    const bool alone = row.filled == 1 || options_.delimiter == ' ';
    row.is_comment = first.starts_with("# ") || (first == "#" && alone);
    return row;
  }

  bool EndsCell(char c) const { return c == options_.delimiter || c == '\n' || c == '\r'; }
  bool Pads(char c) const { return !EndsCell(c) && (c == ' ' || c == '\t'); }

  absl::Status NextBlock() {
    while (unread_.empty() && (more_ || parsed_ < text_.size())) {
      std::string_view rest = std::string_view(text_).substr(parsed_, kMaxLineBytes + 2);
      if (more_ && rest.ends_with('\r')) rest.remove_suffix(1);  // An LF may follow.
      const size_t end = rest.find_first_of("\r\n");
      if (end == 0 || (end != kNone && line_ <= options_.skip_rows)) {
        parsed_ += end + (rest.substr(end).starts_with("\r\n") ? 2 : 1);
        after_gap_ = true;
        ++line_;
        continue;
      }
      const size_t stray = end != kNone && options_.quotes != false ? FindStrayQuote() : kNone;
      const auto cells = std::ranges::count(rest.substr(0, end), options_.delimiter) + 1;
      if (end != kNone)
        WARPFOLD_RETURN_IF_ERROR(Parse(rest.substr(0, stray - parsed_), (16 << 10) / cells + 1));
      if (!unread_.empty()) break;
      if (more_ && rest.size() <= kMaxLineBytes && stray == kNone) {
        WARPFOLD_RETURN_IF_ERROR(Refill());
      } else if (end == kNone) {
        return Invalid("line {} is over the limit of {} bytes", line_, kMaxLineBytes);
      } else {
        return BadQuote(line_,
                        stray == kNone ? "a quote is not closed" : "text follows a closing quote");
      }
    }
    return absl::OkStatus();
  }

  // With a space as the delimiter, each run of spaces and tabs becomes one, or none at the ends
  // of a line.
  absl::Status Refill() {
    text_.erase(0, parsed_);
    checked_ -= std::min(checked_, std::exchange(parsed_, 0));
    size_t kept = text_.size();
    WARPFOLD_ASSIGN_OR_RETURN(more_, decode_(text_));
    if (!more_) text_ += '\n';
    if (options_.delimiter != ' ') return absl::OkStatus();
    for (const char c : std::string_view(text_).substr(kept)) {
      const char last = kept == 0 ? '\n' : text_[kept - 1];
      const bool ends_line = c == '\n' || c == '\r';
      const bool opens = options_.quotes != false && (EndsCell(last) || last == c);
      if (c == '"' || ends_line) in_quotes_ = !ends_line && !in_quotes_ && opens;
      if (ends_line && last == ' ') --kept;
      const bool is_space = !in_quotes_ && (c == ' ' || c == '\t');
      if (!is_space || !EndsCell(last)) text_[kept++] = is_space ? ' ' : c;
    }
    text_.resize(kept);
    return absl::OkStatus();
  }

  // Arrow would read "4"5 as 45. It also sees no quote after padding, so that moves inside.
  size_t FindStrayQuote() {
    for (size_t open = 0; (open = text_.find('"', std::max(checked_, parsed_))) != kNone;) {
      size_t start = open;
      while (start > parsed_ && Pads(text_[start - 1])) --start;
      checked_ = open + 1;
      if (start > parsed_ && !EndsCell(text_[start - 1])) continue;
      std::swap(text_[checked_ = start], text_[open]);
      size_t end = text_.find('"', open + 1);
      while (end != kNone && text_[end + 1] == '"') end = text_.find('"', end + 2);
      if (end == kNone) return kNone;
      for (++end; Pads(text_[end]);) ++end;
      if (end == text_.size()) return kNone;
      if (!EndsCell(text_[end]) && !options_.quotes) return start;
      checked_ = end;
    }
    checked_ = text_.size();
    return kNone;
  }

  // Takes the whole rows at the start of `text` that are as wide as the first.
  absl::Status Parse(std::string_view text, int64_t most_rows) {
    has_quotes_ = options_.quotes != false && text.find('"') != kNone;
    arrow::csv::ParseOptions options = {
        .delimiter = options_.delimiter, .quoting = has_quotes_, .ignore_empty_lines = false};
    const char* misfit = nullptr;
    options.invalid_row_handler = [&misfit](const arrow::csv::InvalidRow& row) {
      misfit = row.text.data();
      return arrow::csv::InvalidRowResult::Error;
    };
    uint32_t size = 0;
    const arrow::Status status =
        parser_.emplace(Pool(), options, -1, -1, most_rows).Parse(text, &size);
    if (misfit != nullptr) return Parse(text.substr(0, misfit - text.data()), most_rows);
    if (status.IsInvalid() && parser_->num_cols() < 0) return absl::OkStatus();  // No whole row.
    WARPFOLD_RETURN_IF_ERROR(FromArrow(status));
    parsed_ += size;
    width_ = parser_->num_cols();
    fields_.resize(parser_->num_rows() * width_);
    unread_ = fields_;
    for (int32_t column = 0; column < parser_->num_cols(); ++column) {
      auto keep = [this, at = size_t{0} + column](const uint8_t* data, uint32_t length,
                                                  bool quoted) mutable {
        fields_[std::exchange(at, at + width_)] = {{reinterpret_cast<const char*>(data), length},
                                                   quoted};
        return arrow::Status::OK();
      };
      WARPFOLD_RETURN_IF_ERROR(FromArrow(parser_->VisitColumn(column, keep)));
    }
    return absl::OkStatus();
  }

  Decoder decode_;
  TextOptions options_;
  std::string text_;
  size_t parsed_ = 0, checked_ = 0;  // Offsets in `text_`.
  bool more_ = true, in_quotes_ = false, has_quotes_ = false, after_gap_ = false;
  int64_t line_ = 1;
  std::optional<arrow::csv::BlockParser> parser_;
  std::vector<Field> fields_;  // Its rows, one after another.
  size_t width_ = 0;
  std::span<const Field> unread_;
  std::vector<Row> rows_;
};

}  // namespace

std::string_view TrimSlowly(std::string_view text) {
  for (size_t before = 0; std::exchange(before, text.size()) != text.size();) {
    for (const std::string_view padding : {" ", "\t", "\u00a0"}) {
      if (text.starts_with(padding)) text.remove_prefix(padding.size());
      if (text.ends_with(padding)) text.remove_suffix(padding.size());
    }
  }
  return text;
}

absl::StatusOr<RowReader> ReadRows(const Content& content, const TextOptions& options) {
  WARPFOLD_ASSIGN_OR_RETURN(Decoder decode, Decode(content, options.encoding));
  return std::bind_front(&Splitter::Next, std::make_shared<Splitter>(std::move(decode), options));
}

}  // namespace warpfold::formats
