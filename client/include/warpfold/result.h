// What a request returns.

#ifndef WARPFOLD_RESULT_H_
#define WARPFOLD_RESULT_H_

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "warpfold/array.h"
#include "warpfold/request.h"
#include "warpfold/resident.h"

namespace warpfold {

// One value of a result. std::monostate is null: undefined, such as the mean of nothing. A float of
// any type is a double of the same value.
using Value = std::variant<std::monostate, double, int64_t, uint64_t, bool>;

// The outcome of one operation: an array in C order, whose values may be null. A whole-array
// reduction gives one value and no axes, so the accessors default to index 0.
//
// Floats have the type that Options::result_dtype names. They can always be read as double, and
// those of kF32, kBF16 and kF16 also as float. Neither changes a value.
class Result {
 public:
  // Bools are held as bytes of 0 or 1.
  using Storage = std::variant<std::vector<double>, std::vector<int64_t>, std::vector<uint64_t>,
                               std::vector<uint8_t>>;

  // `values` fills `shape`. `valid` has a flag for each value, or is empty if none is null.
  // Doubles are values of the type `floats`, and must need no rounding to it.
  Result(Op op, Shape shape, Storage values, std::vector<bool> valid = {},
         DType floats = DType::kF64);

  Op op() const { return op_; }
  // kF64, kF32, kBF16, kF16, kI64, kU64 or kBool.
  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  size_t size() const;

  // For these two, `index` must be below size().
  bool is_null(size_t index = 0) const { return !valid_.empty() && !valid_[index]; }
  Value value(size_t index = 0) const;

  // One value as a double, float, int64_t, uint64_t or bool. It never rounds, and an integer is no
  // float: the status is FAILED_PRECONDITION if the value is null or of another type, and
  // OUT_OF_RANGE past the end.
  template <typename T>
  absl::StatusOr<T> As(size_t index = 0) const {
    if (index >= size() || is_null(index) || !ReadsAs(DTypeOf<T>())) {
      return WhyNot(DTypeOf<T>(), index);
    }
    if constexpr (std::same_as<T, float>) {
      return floats_[index];
    } else {
      return std::get<T>(value(index));
    }
  }

  // Whether a plain array can hold the result. There, a null is NaN for a float and -1 for a
  // position. No integer can stand for a null min, max or topk, so the status is then
  // FAILED_PRECONDITION, and the values must be read beside is_null().
  absl::Status CheckPlain() const;

  // Every value, or none if they cannot be read as a T. For bools, T is uint8_t. Where is_null()
  // holds, a float is NaN, a position is -1, and any other integer means nothing.
  template <typename T>
  std::span<const T> values() const {
    const auto* held = Held<T>(*this);
    return held != nullptr ? std::span<const T>(*held) : std::span<const T>();
  }

  // The same values, moved out. They leave their nulls behind, so none if CheckPlain() fails.
  template <typename T>
  std::vector<T> TakeValues() && {
    auto* held = Held<T>(*this);
    return held != nullptr && plain_ ? std::move(*held) : std::vector<T>();
  }

  // The same values, packed as dtype(), with their shape: to save, or as the input of another
  // request. If CheckPlain() fails it has no bytes, so a request refuses it.
  ArrayView view() const;

 private:
  template <typename T, typename Self>
  static auto* Held(Self& self) {
    if constexpr (std::same_as<T, float>) {
      return &self.floats_;
    } else {
      return std::get_if<std::vector<T>>(&self.values_);
    }
  }

  bool ReadsAs(DType wanted) const;
  absl::Status WhyNot(DType wanted, size_t index) const;

  Op op_;
  Shape shape_;
  Storage values_;
  std::vector<bool> valid_;
  DType dtype_;
  bool plain_;
  // The values again: the first for any type narrower than kF64, and the second for kBF16 and kF16.
  std::vector<float> floats_;
  std::vector<uint16_t> halves_;
};

// How a call was served.
struct Execution {
  // "cuda" or "cpu".
  std::string backend;
  // Names the server process; it changes at each start.
  std::string instance;
  // The most requests, from any callers, that ran in one batch with a part of this call.
  int64_t batch_size = 0;
  // Time spent waiting for a free stream, and time spent copying and reducing.
  double queue_seconds = 0;
  double compute_seconds = 0;
};

// The bytes of an exact partial state. They may be saved, or sent to any other server.
using State = std::string;

// A result that was kept as a resident array.
struct Stored {
  ArrayInfo array;
  // As `array.nulls`.
  int64_t nulls = 0;
};

struct Reply {
  // In the order asked.
  std::vector<Result> results;
  Execution execution;
  // In place of the results, if the output is a Partial or KeepPartial.
  State state;
  // In place of the results, if the output is a Store. In the order asked.
  std::vector<Stored> stored;

  // The result of `op`, or null if the request did not ask for it.
  const Result* Find(Op op) const;

  // The one value of `op`, as by Result::As. The status is NOT_FOUND if the request did not ask for
  // it, and FAILED_PRECONDITION if its result has several values or none.
  template <typename T>
  absl::StatusOr<T> Get(Op op) const {
    const Result* result = Find(op);
    if (result == nullptr) return absl::NotFoundError(std::string(Name(op)) + " was not asked for");
    if (result->size() == 1) return result->As<T>();
    return absl::FailedPreconditionError(std::string(Name(op)) + " has shape " +
                                         ToString(result->shape()) + ", not one value");
  }
};

}  // namespace warpfold

#endif  // WARPFOLD_RESULT_H_
