#include "client/src/wire/result_joiner.h"

#include <algorithm>
#include <utility>
#include <variant>

#include "client/src/status.h"
#include "warpfold/v1/reduction.pb.h"

namespace warpfold::internal {
namespace {

// A shape is only the server's claim, so the room for more values than this grows as they come.
constexpr int64_t kMaxReserved = 1 << 26;

absl::StatusOr<Result::Storage> EmptyStorage(v1::DataType dtype) {
  switch (dtype) {
    case v1::DATA_TYPE_F64:
    case v1::DATA_TYPE_F32:
    case v1::DATA_TYPE_BF16:
    case v1::DATA_TYPE_F16:
      return std::vector<double>();
    case v1::DATA_TYPE_I64:
      return std::vector<int64_t>();
    case v1::DATA_TYPE_U64:
      return std::vector<uint64_t>();
    case v1::DATA_TYPE_BOOL:
      return std::vector<uint8_t>();
    default:
      return Malformed("a result has an unknown type");
  }
}

// The list of a piece that goes with each kind of storage.
const auto& ListFor(const std::vector<double>& /*kind*/, const v1::Result& piece) {
  return piece.float_values();
}
const auto& ListFor(const std::vector<int64_t>& /*kind*/, const v1::Result& piece) {
  return piece.int_values();
}
const auto& ListFor(const std::vector<uint64_t>& /*kind*/, const v1::Result& piece) {
  return piece.uint_values();
}
const auto& ListFor(const std::vector<uint8_t>& /*kind*/, const v1::Result& piece) {
  return piece.bool_values();
}

absl::Status Unfilled() { return Malformed("a result does not fill its shape"); }

}  // namespace

absl::Status Malformed(std::string_view what) {
  return absl::InternalError(fmt::format("the server's reply is malformed: {}", what));
}

absl::Status ResultJoiner::Add(const v1::Result& piece) {
  if (piece.first() == 0) {
    WARPFOLD_RETURN_IF_ERROR(Begin(piece));
  } else if (!Continues(piece)) {
    return Malformed("a piece of a result does not follow from the one before");
  }
  WARPFOLD_RETURN_IF_ERROR(Append(piece));
  if (joined_ < size_) return absl::OkStatus();
  if (!valid_.empty()) valid_.resize(size_, true);
  results_.emplace_back(static_cast<Op>(operation_), std::exchange(shape_, {}),
                        std::exchange(values_, {}), std::exchange(valid_, {}),
                        static_cast<DType>(dtype_));
  return absl::OkStatus();
}

absl::Status ResultJoiner::Begin(const v1::Result& piece) {
  if (joined_ < size_) return Unfilled();
  operation_ = piece.operation();
  dtype_ = piece.dtype();
  shape_.assign(piece.shape().begin(), piece.shape().end());
  size_ = ByteSize(DType::kU8, shape_).value_or(-1);
  joined_ = 0;
  if (size_ < 0) return Malformed("a result has an impossible shape");
  WARPFOLD_ASSIGN_OR_RETURN(values_, EmptyStorage(piece.dtype()));
  std::visit([this](auto& values) { values.reserve(std::min(size_, kMaxReserved)); }, values_);
  // gRPC crashes where it runs out of memory, so a large result must leave it some, or throw now.
  constexpr size_t kHeadroomBytes = 128 << 20;
  if (size_ > 1 << 20) ::operator delete(::operator new(kHeadroomBytes));
  return absl::OkStatus();
}

bool ResultJoiner::Continues(const v1::Result& piece) const {
  return joined_ < size_ && piece.first() == joined_ && piece.operation() == operation_ &&
         piece.dtype() == dtype_ && std::ranges::equal(piece.shape(), shape_);
}

absl::Status ResultJoiner::Append(const v1::Result& piece) {
  const int count = std::visit(
      [&piece](auto& values) {
        const auto& list = ListFor(values, piece);
        values.insert(values.end(), list.data(), list.data() + list.size());
        return list.size();
      },
      values_);
  if (count > size_ - joined_) return Malformed("a result overflows its shape");
  if (piece.valid_size() != 0) {
    if (piece.valid_size() != count) return Malformed("a result's validity does not match it");
    valid_.resize(joined_, true);
    valid_.insert(valid_.end(), piece.valid().begin(), piece.valid().end());
  }
  joined_ += count;
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Result>> ResultJoiner::Finish() && {
  if (joined_ < size_) return Unfilled();
  return std::move(results_);
}

}  // namespace warpfold::internal
