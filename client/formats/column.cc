#include "client/formats/column.h"

#include <bit>
#include <limits>
#include <span>

#include "client/formats/text.h"
#include "client/src/status.h"

namespace warpfold::formats {
namespace {

bool FitsDouble(uint64_t magnitude) {
  constexpr int kDigits = std::numeric_limits<double>::digits;
  return magnitude >> kDigits == 0 || (magnitude >> std::countr_zero(magnitude)) >> kDigits == 0;
}

}  // namespace

absl::Status Column::Example::Refuse(std::string_view why) const {
  return internal::Invalid("line {}, column {}: '{}' {}", line, number, text, why);
}

void Column::Add(std::string_view text, int64_t line, size_t number) {
  const auto note = [&](Example& example) {
    if (!example) example = {line, number, Abridge(text)};
  };
  const Token token = ParseToken(text);
  numbers_ += token.is_number() ? 1 : 0;
  switch (token.kind) {
    case Token::kMissing:
      ++missing_;
      break;
    case Token::kWord:
      ++words_;
      note(word_);
      break;
    case Token::kNatural:
    case Token::kNegative:
      has_negative_ |= token.kind == Token::kNegative && token.bits != 0;
      leading_zeros_ |= text.size() > 1 && text[0] == '0';
      if (!FitsDouble(token.bits)) note(beyond_double_);
      if (token.kind == Token::kNatural && token.bits >> 63 != 0) note(beyond_signed_);
      break;
    case Token::kHuge:
      note(huge_);
      break;
    case Token::kFloat:
      has_float_ = true;
      if (token.mark == 0) break;
      note(token.mark == '.' ? point_ : comma_);
      (token.mark == '.' ? sure_point_ : sure_comma_) |= !token.doubtful;
      break;
  }
  if (words_ > 0) return;  // Its numbers will never be read.
  block_.kinds.push_back(token.kind);
  block_.bits.push_back(token.bits);
}

absl::Status Column::Store(Spool& spool, bool last) {
  if (words_ == 0 && block_.size() > 0) {
    extents_.push_back({spool.size(), block_.size()});
    WARPFOLD_TRY(spool.Append(std::as_bytes(std::span(block_.kinds))));
    WARPFOLD_TRY(spool.Append(std::as_bytes(std::span(block_.bits))));
  }
  block_.kinds.clear();
  block_.bits.clear();
  if (last) block_ = {};
  return absl::OkStatus();
}

absl::Status Column::Load(const Spool& spool, size_t index, Block& block) const {
  const auto [offset, cells] = extents_[index];
  block.kinds.resize(cells);
  block.bits.resize(cells);
  WARPFOLD_TRY(spool.ReadAt(offset, std::as_writable_bytes(std::span(block.kinds))).status());
  return spool
      .ReadAt(offset + static_cast<int64_t>(cells), std::as_writable_bytes(std::span(block.bits)))
      .status();
}

// A column of words, such as version numbers, says nothing of the others.
void Column::AddMarksTo(Marks& marks) const {
  marks.point |= sure_point_ && words_ == 0;
  marks.comma |= sure_comma_ && words_ == 0;
}

// A sure mark settles the doubtful ones in its column, and in the others unless it is contradicted.
absl::Status Column::CheckMarks(const Marks& marks) const {
  if (point_ && comma_) {
    const bool comma_is_later = comma_.line > point_.line;
    const Example& earlier = comma_is_later ? point_ : comma_;
    return (comma_is_later ? comma_ : point_)
        .Refuse(fmt::format("and '{}' in line {} differ in their decimal marks; use one, and no "
                            "thousands separators",
                            earlier.text, earlier.line));
  }
  const bool comma_unsure = comma_ && !sure_comma_ && (!marks.comma || marks.point);
  const bool point_unsure =
      point_ && !sure_point_ && (marks.comma || (marks.semicolons && !marks.point));
  if (!comma_unsure && !point_unsure) return absl::OkStatus();
  const Example& doubtful = comma_unsure ? comma_ : point_;
  return doubtful.Refuse(fmt::format(
      "may have decimals or thousands; write it as '{}0' for decimals, or remove the thousands "
      "separators",
      doubtful.text));
}

absl::Status Column::Check(const Marks& marks) const {
  if (word_) {
    const bool grouped =
        word_.text.find_first_not_of("0123456789+-.,' \xc2\xa0\xe2\x80\xaf") == std::string::npos &&
        word_.text.find_first_of(".,' \xa0\xaf") != std::string::npos &&
        word_.text.find_first_of("0123456789") != std::string::npos;
    return word_.Refuse(grouped ? "is not a number; remove any thousands separators"
                                : "is not a number");
  }
  if (!has_float_ && (huge_ || (beyond_signed_ && has_negative_))) {
    return (huge_ ? huge_ : beyond_signed_)
        .Refuse("does not fit a column of 64-bit integers; add '.0' to read the column as floats");
  }
  return CheckMarks(marks);
}

StoredArray Column::Describe(const Marks& marks) const {
  StoredArray array = {.dtype = missing_ > 0 ? DType::kF64 : exact_dtype(),
                       .shape = {missing_ + numbers_ + words_},
                       .missing = missing_,
                       .words = numbers_ * 10 < words_};
  if (const absl::Status status = Check(marks); !status.ok()) array.dtype = status;
  array.gapped_integers = array.dtype.ok() && *array.dtype != exact_dtype();
  return array;
}

DType Column::exact_dtype() const {
  if (has_float_ || numbers_ == 0) return DType::kF64;
  return beyond_signed_ ? DType::kU64 : DType::kI64;
}

absl::Status Column::CheckFitsDouble() const {
  if (has_float_ || !beyond_double_) return absl::OkStatus();
  return beyond_double_.Refuse(
      "would be rounded, because missing cells make the column f64 here; remove those rows, or add "
      "'.0' to read the column as floats");
}

}  // namespace warpfold::formats
