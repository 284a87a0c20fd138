#include "client/formats/text/rows.h"

#include <algorithm>

#include "arrow/csv/parser.h"
#include "client/formats/io/arrow_io.h"

namespace warpfold::formats {
namespace {

constexpr size_t kMaxLineBytes = 4 << 20;
constexpr size_t kCellsAtOnce = 4 << 10;
constexpr size_t kNone = std::string::npos;

bool EndsLine(char c) { return c == '\n' || c == '\r'; }

// Such as ----+----, which sets a header off.
bool IsRule(const Row& row) {
  const auto is_drawn = [](const Field& cell) { return HasOnly(cell.text, "-=+:| "); };
  const std::string_view last = row.fields[row.filled - 1].text;
  return last.size() > 2 && (last[1] == '-' || last[1] == '=') &&
         std::ranges::all_of(row.fields, is_drawn);
}

class Splitter {
 public:
  Splitter(const Content& content, TextOptions options)
      : decode_(Decode(content, options.encoding)), options_(std::move(options)) {}

  absl::StatusOr<const Row*> Next() {
    for (row_.follows_gap = false;; row_.follows_gap = true) {
      if (unread_.empty()) WARPFOLD_RETURN_IF_ERROR(NextBlock());
      if (unread_.empty()) return nullptr;
      TakeRow();
      if (row_.is_comment && row_.last_line > row_.line)
        return BadQuote(row_.line, "a comment opens a quote");
      // A lone "" is a missing cell.
      const bool is_blank = row_.filled > 0 ? IsRule(row_) : width_ > 1 || !row_.fields[0].quoted;
      if (!is_blank && row_.line > options_.skip_rows) return &row_;
    }
  }

 private:
  static absl::Status BadQuote(int64_t line, std::string_view what) {
    return internal::Invalid("line {}: {}; if quotes are plain characters here, give --no-quotes",
                             line, what);
  }

  bool EndsCell(char c) const { return c == options_.delimiter || EndsLine(c); }
  bool Pads(char c) const { return !EndsCell(c) && (c == ' ' || c == '\t'); }

  void TakeRow() {
    row_.line = ++row_.last_line;
    row_.fields = std::exchange(unread_, unread_.subspan(width_)).first(width_);
    row_.filled = width_;
    while (row_.filled > 0 && row_.fields[row_.filled - 1].text.empty()) --row_.filled;
    for (const auto& [text, padded, quoted] : row_.fields.first(row_.may_be_quoted ? width_ : 0)) {
      for (size_t i = 0; quoted && i < text.size(); ++i)
        row_.last_line += EndsLine(text[i]) && text.substr(i, 2) != "\r\n" ? 1 : 0;
    }
    const auto& [text, first, quoted] = row_.fields[0];
    const bool alone = first == "#" && (row_.filled == 1 || options_.delimiter == ' ');
    row_.is_comment = (alone || first.starts_with("# ")) && !quoted && options_.comments != false;
  }

  absl::Status NextBlock() {
    while (more_ || parsed_ < text_.size()) {
      const int64_t line = row_.last_line + 1;
      // Lines that are skipped may hold any quotes, so they are parsed apart.
      const bool skips = line <= options_.skip_rows, quotes = !skips && options_.quotes != false;
      const size_t stray = quotes ? FindStrayQuote() : kNone;
      std::string_view rest = std::string_view(text_).substr(parsed_, kMaxLineBytes + 2);
      if (more_ && rest.ends_with('\r')) rest.remove_suffix(1);  // An LF may follow.
      if (skips) most_rows_ = 1;
      Parse(rest.substr(0, stray - parsed_), quotes);
      if (!unread_.empty()) break;
      if (stray != kNone) return BadQuote(line, "text follows a closing quote");
      if (rest.size() > kMaxLineBytes && std::ranges::none_of(rest, EndsLine))
        return internal::Invalid("line {} is over the limit of {} bytes", line, kMaxLineBytes);
      if (rest.size() > kMaxLineBytes || !more_) return BadQuote(line, "a quote is not closed");
      WARPFOLD_RETURN_IF_ERROR(Refill());
    }
    return absl::OkStatus();
  }

  // With a space as the delimiter, each run of spaces and tabs becomes one, or none at the ends
  // of a line.
  absl::Status Refill() {
    WARPFOLD_RETURN_IF_ERROR(decode_.status());
    text_.erase(0, parsed_);
    checked_ -= std::min(checked_, std::exchange(parsed_, 0));
    size_t kept = text_.size();
    WARPFOLD_ASSIGN_OR_RETURN(more_, (*decode_)(text_));
    if (!more_) text_ += '\n';
    if (options_.delimiter != ' ') return absl::OkStatus();
    for (const char c : std::string_view(text_).substr(kept)) {
      const char last = kept == 0 ? '\n' : text_[kept - 1];
      const bool opens = options_.quotes != false && (EndsCell(last) || last == c);
      if (c == '"' || EndsLine(c)) in_quotes_ = c == '"' && !in_quotes_ && opens;
      if (EndsLine(c) && last == ' ') --kept;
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

  // Takes some whole rows from the start of `text`. Arrow wants them all of one width, so where it
  // fails it takes a single row, and from there on twice as many each time.
  void Parse(std::string_view text, bool quotes) {
    // Arrow pads an empty line to any width, which is slow where there are many.
    if (text.substr(0, 16).find_first_not_of("\r\n") == kNone) width_ = 1;
    const arrow::csv::ParseOptions options = {
        .delimiter = options_.delimiter, .quoting = quotes, .ignore_empty_lines = false};
    uint32_t size = 0;
    parser_.emplace(Pool(), options, most_rows_ > 1 ? static_cast<int32_t>(width_) : -1, -1,
                    most_rows_);
    if (!parser_->Parse(text, &size).ok()) {
      if (std::exchange(most_rows_, 1) > 1) Parse(text, quotes);
      return;
    }
    parsed_ += size;
    row_.may_be_quoted = text.substr(0, size).find('"') != kNone;
    width_ = parser_->num_cols();
    most_rows_ = std::min(2 * most_rows_, kCellsAtOnce / width_ + 1);
    fields_.resize(parser_->num_rows() * width_);
    unread_ = fields_;
    for (int32_t column = 0; column < parser_->num_cols(); ++column) {
      auto keep = [this, at = size_t{0} + column](const uint8_t* data, uint32_t bytes,
                                                  bool quoted) mutable {
        const auto* const cell = reinterpret_cast<const char*>(data);
        fields_[std::exchange(at, at + width_)] = {Trim({cell, bytes}), {cell, bytes}, quoted};
        return arrow::Status::OK();
      };
      std::ignore = parser_->VisitColumn(column, keep);  // It fails only if `keep` does.
    }
  }

  absl::StatusOr<Decoder> decode_;
  TextOptions options_;
  std::string text_;
  size_t parsed_ = 0, checked_ = 0;  // Offsets in `text_`.
  bool more_ = true, in_quotes_ = false;
  std::optional<arrow::csv::BlockParser> parser_;
  std::vector<Field> fields_;  // Its rows, one after another.
  size_t width_ = 1, most_rows_ = 1;
  std::span<const Field> unread_;
  Row row_;
};

}  // namespace

RowReader ReadRows(const Content& content, const TextOptions& options) {
  return [splitter = std::make_shared<Splitter>(content, options)] { return splitter->Next(); };
}

}  // namespace warpfold::formats
