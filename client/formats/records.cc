#include "client/formats/records.h"

#include <algorithm>
#include <span>
#include <utility>

#include "absl/strings/str_replace.h"
#include "client/src/status.h"

namespace warpfold::formats {
namespace {

using internal::Invalid;

bool IsLineEnd(char c) { return c == '\n' || c == '\r'; }

// pandas writes a missing value in a file of one column as "", so that is no blank row.
bool IsBlank(const std::vector<Field>& fields) {
  return std::ranges::all_of(fields, [](const Field& field) { return field.text.empty(); }) &&
         !(fields.size() == 1 && fields[0].quoted);
}

}  // namespace

std::string Decode(const Field& field) {
  const std::string text = Decode(field.text);
  return field.quoted ? absl::StrReplaceAll(text, {{"\"\"", "\""}}) : text;
}

RecordReader::RecordReader(Text& text, char separator, Position start)
    : text_(text), separator_(separator), position_(start) {
  for (const char stop : {separator, '\n', '\r', separator == kSpaces ? '\t' : '\n'}) {
    stops_[static_cast<unsigned char>(stop)] = true;
  }
}

absl::StatusOr<const Record*> RecordReader::Next() {
  while (true) {
    const char* const begin = buffer_.data() + used_;
    const char* const end = buffer_.data() + buffer_.size();
    if (begin == end && at_end_) return nullptr;
    const char* at = begin;
    const bool closed = Split(at, end);
    const bool too_long = std::cmp_greater(at - begin, kMaxLineBytes);
    // What follows a CR or a quote decides its meaning, so a record must not end with the buffer.
    if (end - at < 2 && !at_end_ && !too_long) {
      WARPFOLD_TRY(Refill());
      continue;
    }
    if (!closed) {
      return Invalid(
          "line {}, column {}: its opening quote {}", position_.line + quoted_lines_,
          record_.fields.size() + 1,
          too_long ? fmt::format("is not closed within {} bytes", kMaxLineBytes) : "is not closed");
    }
    if (too_long) {
      return Invalid("line {} is over the limit of {} bytes", position_.line, kMaxLineBytes);
    }
    if (IsBlank(record_.fields)) record_.fields.clear();
    record_.start = position_;
    record_.text = {begin, at};
    if (at != end) at += *at == '\r' && at + 1 != end && at[1] == '\n' ? 2 : 1;
    used_ += at - begin;
    position_ = {position_.offset + (at - begin), position_.line + quoted_lines_ + 1};
    return &record_;
  }
}

// Leaves `at` at the record's line end, or where it cannot go on.
bool RecordReader::Split(const char*& at, const char* end) {
  record_.fields.clear();
  quoted_lines_ = 0;
  if (at != end && *at == '#' && (at + 1 == end || at[1] == ' ' || IsLineEnd(at[1]))) {
    at = std::find_if(at, end, IsLineEnd);
    return true;
  }
  while (true) {
    at = SkipPadding(at, end);
    if (separator_ == kSpaces && (at == end || IsLineEnd(*at))) return true;
    if (at != end && *at == '"') {
      if (!SplitQuoted(at, end)) return false;
    } else {
      const char* const begin = at;
      at = FindStop(at, end);
      AddField(begin, at, /*quoted=*/false);
    }
    if (at == end || IsLineEnd(*at)) return true;
    ++at;
  }
}

bool RecordReader::SplitQuoted(const char*& at, const char* end) {
  const char* const open = at;
  int64_t lines = 0;
  for (++at; at != end; ++at) {
    if (*at == '"') {
      if (at + 1 == end || at[1] != '"') break;
      ++at;
    } else if (*at == '\r' || (*at == '\n' && at[-1] != '\r')) {
      ++lines;
    }
  }
  if (at == end) return false;
  const char* const close = at;
  at = FindStop(at + 1, end);
  if (SkipPadding(close + 1, at) == at) {
    AddField(open + 1, close, /*quoted=*/true);
  } else if (lines == 0) {  // As in: "Emma" by Austen
    AddField(open, at, /*quoted=*/false);
  } else {  // A stray quote has swallowed rows.
    return false;
  }
  quoted_lines_ += lines;
  return true;
}

const char* RecordReader::SkipPadding(const char* at, const char* end) const {
  while (at != end && IsPadding(*at)) ++at;
  return at;
}

const char* RecordReader::FindStop(const char* at, const char* end) const {
  while (at != end && !stops_[static_cast<unsigned char>(*at)]) ++at;
  return at;
}

void RecordReader::AddField(const char* begin, const char* end, bool quoted) {
  begin = SkipPadding(begin, end);
  while (end != begin && (IsPadding(end[-1]) || end[-1] == '\0')) --end;
  record_.fields.push_back({{begin, end}, quoted});
}

// It at least doubles what is unread, so splitting a long record anew takes linear time in all.
absl::Status RecordReader::Refill() {
  constexpr size_t kPieceBytes = 64 << 10;
  buffer_.erase(0, used_);
  used_ = 0;
  const size_t held = buffer_.size();
  const size_t wanted = std::min(std::max(held, kPieceBytes), kMaxLineBytes + kPieceBytes - held);
  buffer_.resize(held + wanted);
  WARPFOLD_TRY_ASSIGN(const size_t count,
                      text_.ReadAt(position_.offset + static_cast<int64_t>(held),
                                   std::as_writable_bytes(std::span(buffer_)).subspan(held)));
  buffer_.resize(held + count);
  at_end_ = count < wanted;
  return absl::OkStatus();
}

}  // namespace warpfold::formats
