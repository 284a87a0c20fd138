#include "client/cli/row_mask.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "client/src/status.h"
#include "kernels/types/dtypes.h"

namespace warpfold::cli {
namespace {

using internal::Invalid;

// Gives `values`, but with `blank` for each element of a row whose bool in `rows` is not `wanted`.
// Without `values`, they are all true.
class Blanked final : public Source {
 public:
  Blanked(std::unique_ptr<Source> values, std::unique_ptr<Source> rows, bool wanted, uint64_t blank)
      : Source(values ? values->dtype() : DType::kBool, (values ? values : rows)->shape()),
        values_(std::move(values)),
        rows_(std::move(rows)),
        wanted_(wanted),
        blank_(blank),
        size_(SizeOf(dtype())),
        row_bytes_(
            ByteSize(dtype(), std::span(shape()).subspan(shape().empty() ? 0 : 1)).value_or(0)) {}

  absl::StatusOr<size_t> Read(std::span<std::byte> buffer) override {
    if (!values_) {
      WARPFOLD_ASSIGN_OR_RETURN(const size_t count, rows_->Read(buffer));
      for (std::byte& row : buffer.first(count)) row = std::byte{(row != std::byte{0}) == wanted_};
      return count;
    }
    WARPFOLD_ASSIGN_OR_RETURN(const size_t count, values_->Read(buffer));
    for (std::byte& byte : buffer.first(count)) {
      if (place_ == 0) WARPFOLD_RETURN_IF_ERROR(NextRow());
      if (!keeps_) byte = static_cast<std::byte>(blank_ >> 8 * (place_ % size_));
      if (++place_ == row_bytes_) place_ = 0;
    }
    if (count > 0 || row_bytes_ == 0) return count;
    // A source makes its last checks when it is read to its end.
    std::byte extra{};
    WARPFOLD_ASSIGN_OR_RETURN(const size_t more, rows_->Read({&extra, 1}));
    if (more > 0 || !unread_.empty()) return Unlike();
    piece_ = std::vector<std::byte>();
    return 0;
  }

  bool Rewind() override {
    unread_ = {};
    place_ = 0;
    return (!values_ || values_->Rewind()) && rows_->Rewind();
  }

 private:
  static absl::Status Unlike() {
    return Invalid("the inputs and the filter differ in their number of rows");
  }

  absl::Status NextRow() {
    if (unread_.empty()) {
      piece_.resize(64 << 10);
      WARPFOLD_ASSIGN_OR_RETURN(const size_t count, rows_->Read(piece_));
      if (count == 0) return Unlike();
      unread_ = std::span(piece_).first(count);
    }
    keeps_ = (unread_.front() != std::byte{0}) == wanted_;
    unread_ = unread_.subspan(1);
    return absl::OkStatus();
  }

  std::unique_ptr<Source> values_;
  std::unique_ptr<Source> rows_;
  bool wanted_;
  uint64_t blank_;
  size_t size_;
  size_t row_bytes_;
  size_t place_ = 0;  // In the row.
  bool keeps_ = true;
  std::vector<std::byte> piece_;
  std::span<const std::byte> unread_;
};

// It holds every bound and every integer exactly. No comparison with an absent bound holds.
long double ValueOf(const Bound& bound) {
  static_assert(std::numeric_limits<long double>::digits >= 64);
  if (const auto* whole = std::get_if<int64_t>(&bound)) return *whole;
  return std::holds_alternative<double>(bound) ? std::get<double>(bound) : NAN;
}

// The bits of an element that a filter with these bounds does not keep, if there is one.
std::optional<uint64_t> Rejected(DType dtype, const Bound& min, const Bound& max) {
  if (min == Bound() && max == Bound()) return 0;
  if (core::IsFloat(dtype)) return ~uint64_t{0};  // NaN in every float type.
  const bool is_signed = core::IsInteger(dtype) && !core::IsUnsigned(dtype);
  const uint64_t most =
      dtype == DType::kBool ? 1 : ~uint64_t{0} >> (64 - 8 * SizeOf(dtype) + (is_signed ? 1 : 0));
  const auto least = static_cast<int64_t>(is_signed ? ~most : 0);
  if (least < ValueOf(min)) return least;
  return most > ValueOf(max) ? std::optional(most) : std::nullopt;
}

}  // namespace

void RowMask::Add(std::unique_ptr<Source> present, bool wanted) {
  kept_ = std::make_unique<Blanked>(std::move(kept_), std::move(present), wanted, 0);
}

absl::StatusOr<InputArray> RowMask::Open(const Entry& column) {
  WARPFOLD_ASSIGN_OR_RETURN(formats::Masked masked,
                            column.found->file.ReadMasked(*column.found->array));
  Add(std::move(masked.present), true);
  return InputArray(std::move(masked.values));
}

absl::Status RowMask::Keep(const Entry& column, bool present) {
  WARPFOLD_ASSIGN_OR_RETURN(formats::Masked masked,
                            column.found->file.ReadMasked(*column.found->array));
  Add(std::move(masked.present), present);
  return absl::OkStatus();
}

std::optional<InputArray> RowMask::Take() {
  return kept_ ? std::optional<InputArray>(std::move(kept_)) : std::nullopt;
}

absl::StatusOr<InputArray> RowMask::Apply(const Entry& filter, Bound& min, Bound& max) {
  if (!kept_ && filter.missing_cells() == 0) return InputArray::Open(filter);
  if (!filter.found) {
    return Invalid("--where {} is resident, so it cannot also leave out nulls; give it as a file",
                   filter.label());
  }
  const auto& [file, array] = *filter.found;
  std::unique_ptr<Source> values;
  if (filter.missing_cells() > 0) {
    WARPFOLD_ASSIGN_OR_RETURN(formats::Masked masked, file.ReadMasked(*array));
    Add(std::move(masked.present), true);
    values = std::move(masked.values);
  } else {
    WARPFOLD_ASSIGN_OR_RETURN(values, file.Read(*array));
  }
  const Shape& shape = values->shape();
  if (shape.empty() || (shape[0] != kUnknownLength && shape[0] != kept_->shape()[0])) {
    return Invalid("--where {} has shape {}, but the input has {} rows", filter.label(),
                   ToString(shape), kept_->shape()[0]);
  }
  if (const std::optional<uint64_t> blank = Rejected(values->dtype(), min, max)) {
    return InputArray(std::make_unique<Blanked>(std::move(values), std::move(kept_), true, *blank));
  }
  min = max = Bound();
  return InputArray(std::move(kept_));
}

}  // namespace warpfold::cli
