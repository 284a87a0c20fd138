// The arrays that a request reads: views of memory, sources for data that is elsewhere, and arrays
// and files that are already at the server.

#ifndef WARPFOLD_ARRAY_H_
#define WARPFOLD_ARRAY_H_

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <ranges>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "warpfold/types.h"

namespace warpfold {

// A span, or a vector or array with a name. A temporary vector is refused: its view would dangle.
template <typename R>
concept ElementRange = std::ranges::contiguous_range<R> && std::ranges::sized_range<R> &&
                       std::ranges::borrowed_range<R> && Element<std::ranges::range_value_t<R>>;

// An array in the caller's memory, little-endian and in C order, at any alignment. It does not own
// its data. A call fails with INVALID_ARGUMENT if the shape and the data differ in size.
class ArrayView {
 public:
  // One axis, as long as `elements`.
  template <ElementRange R>
  ArrayView(R&& elements)  // NOLINT(*-explicit-constructor,*-forwarding-reference-overload)
      : ArrayView(elements, Shape{std::ranges::ssize(elements)}) {}

  template <ElementRange R>
  ArrayView(R&& elements, Shape shape)
      : ArrayView(DTypeOf<std::ranges::range_value_t<R>>(), std::move(shape),
                  std::as_bytes(std::span(elements))) {}

  // For the types that C++ lacks, such as bf16.
  ArrayView(DType dtype, Shape shape, std::span<const std::byte> bytes)
      : dtype_(dtype), shape_(std::move(shape)), bytes_(bytes) {}

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  std::span<const std::byte> bytes() const { return bytes_; }

 private:
  DType dtype_;
  Shape shape_;
  std::span<const std::byte> bytes_;
};

// An array that the library pulls piece by piece, so it need not fit in memory. A call reads it to
// its end, from one thread. It serves as one input of one call at a time.
class Source {
 public:
  // The first extent may be kUnknownLength.
  Source(DType dtype, Shape shape) : dtype_(dtype), shape_(std::move(shape)) {}
  virtual ~Source() = default;
  Source(const Source&) = delete;
  Source& operator=(const Source&) = delete;

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }

  // Writes the next bytes, little-endian and in C order, to the start of `buffer`, which is not
  // empty. Returns how many: any number, even part of an element, and 0 only at the end. An error
  // becomes the call's status. It may block, but a deadline or a stop request does not interrupt
  // it.
  virtual absl::StatusOr<size_t> Read(std::span<std::byte> buffer) = 0;

  // Goes back to the first byte, or returns false. Without it, a call that has begun to read is not
  // retried.
  virtual bool Rewind() { return false; }

 private:
  DType dtype_;
  Shape shape_;
};

// An array that the server holds under a name: see Client::PutArray.
struct Resident {
  // 1 to 255 ASCII letters, digits and characters of "_-./:".
  std::string name;
  // Reads the same elements in another shape. If absent, its own.
  std::optional<Shape> shape = std::nullopt;
};

// Packed elements, little-endian and in C order, in a regular file that the server reads itself.
struct ServerFile {
  // In UTF-8. Under one of the server's data roots: absolute, or relative to the first.
  std::string path;
  DType dtype{};  // NOLINT(*-invalid-enum-default-initialization): no type is a safe guess.
  Shape shape = {kUnknownLength};
  // Of the first byte.
  int64_t offset = 0;
  // In bytes. If absent, what the shape needs, or with kUnknownLength, the rest of the file.
  std::optional<int64_t> length = std::nullopt;
  // The file's st_ctim, in nanoseconds since 1970. If the server finds another, as it does once the
  // file has been replaced, the call fails with ABORTED.
  std::optional<int64_t> change_time_ns = std::nullopt;
};

}  // namespace warpfold

#endif  // WARPFOLD_ARRAY_H_
