// Sources that are made from functions, and errors that name their file.

#ifndef WARPFOLD_CLIENT_FORMATS_IO_SOURCE_H_
#define WARPFOLD_CLIENT_FORMATS_IO_SOURCE_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "warpfold/array.h"

namespace warpfold::formats {

// Puts `label`, the name of a file or of an array in one, before an error's message. An empty
// label adds nothing.
absl::Status Labelled(const std::string& label, const absl::Status& status);
// Whether an error has had a label put before it.
bool IsLabelled(const absl::Status& error);

template <typename T>
absl::StatusOr<T> Labelled(const std::string& label, absl::StatusOr<T> result) {
  if (result.ok()) return result;
  return Labelled(label, result.status());
}

// Moves as many bytes as fit from the start of `unread` to `buffer`, and returns how many.
size_t TakeBytes(std::span<const std::byte>& unread, std::span<std::byte> buffer);

// Fills `buffer`, unless the source ends first. Returns how many bytes it read.
absl::StatusOr<size_t> ReadFully(Source& source, std::span<std::byte> buffer);

// A source that makes its bytes a piece at a time. It holds no piece once it has ended.
class ComputedSource : public Source {
 public:
  using Source::Source;

  absl::StatusOr<size_t> Read(std::span<std::byte> buffer) final;
  bool Rewind() final;

 private:
  // Puts the next bytes in `piece`, which is empty, or leaves it so at the end.
  virtual absl::Status Produce(std::vector<std::byte>& piece) = 0;
  // Goes back to the first piece, or returns false.
  virtual bool Restart() { return false; }

  std::vector<std::byte> piece_;
  std::span<const std::byte> unread_;
};

// Calls `open` at the start of each reading, and drops its source at the end. So it can Rewind, and
// thousands can wait their turn in little memory. Errors from its Read start with `label`.
std::unique_ptr<Source> MakeLazySource(
    DType dtype, Shape shape, std::string label,
    std::function<absl::StatusOr<std::unique_ptr<Source>>()> open);

// As ComputedSource::Produce.
using Producer = std::function<absl::Status(std::vector<std::byte>& piece)>;

// A lazy source with one axis. Each reading starts from a new copy of `produce`.
std::unique_ptr<Source> MakePieceSource(DType dtype, int64_t length, std::string label,
                                        Producer produce);

}  // namespace warpfold::formats

#endif  // WARPFOLD_CLIENT_FORMATS_IO_SOURCE_H_
