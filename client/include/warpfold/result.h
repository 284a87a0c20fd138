// What a request returns.

#ifndef WARPFOLD_RESULT_H_
#define WARPFOLD_RESULT_H_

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

// One value of a result. std::monostate is null: undefined, such as the mean of nothing.
using Value = std::variant<std::monostate, double, int64_t, uint64_t, bool>;

// The outcome of one operation: an array in C order, whose values may be null. A whole-array
// reduction gives one value and no axes, so the accessors default to index 0.
class Result {
 public:
  // Bools are held as bytes of 0 or 1.
  using Storage = std::variant<std::vector<double>, std::vector<int64_t>, std::vector<uint64_t>,
                               std::vector<uint8_t>>;

  // `values` fills `shape`. `valid` has a flag for each value, or is empty if none is null.
  Result(Op op, Shape shape, Storage values, std::vector<bool> valid = {});

  Op op() const { return op_; }
  // kF64, kI64, kU64 or kBool.
  DType dtype() const;
  const Shape& shape() const { return shape_; }
  size_t size() const;

  // For these two, `index` must be below size().
  bool is_null(size_t index = 0) const { return !valid_.empty() && !valid_[index]; }
  Value value(size_t index = 0) const;

  // One value as a double, int64_t, uint64_t or bool. It never converts: the status is
  // FAILED_PRECONDITION if the value is null or of another type, and OUT_OF_RANGE past the end.
  template <typename T>
  absl::StatusOr<T> As(size_t index = 0) const {
    if (index >= size() || is_null(index) || dtype() != DTypeOf<T>()) {
      return WhyNot(DTypeOf<T>(), index);
    }
    return std::get<T>(value(index));
  }

  // Whether a plain array can hold the result. There, a null is NaN for a float and -1 for a
  // position. No integer can stand for a null min, max or topk, so the status is then
  // FAILED_PRECONDITION, and the values must be read beside is_null().
  absl::Status CheckPlain() const;

  // Every value, or none if Storage holds another type. For bools, T is uint8_t. Where is_null()
  // holds, a float is NaN, a position is -1, and any other integer means nothing.
  template <typename T>
  std::span<const T> values() const {
    const auto* held = std::get_if<std::vector<T>>(&values_);
    return held != nullptr ? std::span<const T>(*held) : std::span<const T>();
  }

  // The same values, moved out. They leave their nulls behind, so none if CheckPlain() fails.
  template <typename T>
  std::vector<T> TakeValues() && {
    auto* held = std::get_if<std::vector<T>>(&values_);
    return held != nullptr && plain_ ? std::move(*held) : std::vector<T>();
  }

  // The same values with their type and shape: to save, or as the input of another request. If
  // CheckPlain() fails it has no bytes, so a request refuses it.
  ArrayView view() const;

 private:
  absl::Status WhyNot(DType wanted, size_t index) const;

  Op op_;
  Shape shape_;
  Storage values_;
  std::vector<bool> valid_;
  bool plain_;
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
  // How many of its values stand for null, as in Result::values.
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
