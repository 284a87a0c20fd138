// What joins Arrow to this project's files and statuses.

#ifndef WARPFOLD_CLIENT_FORMATS_IO_ARROW_IO_H_
#define WARPFOLD_CLIENT_FORMATS_IO_ARROW_IO_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "arrow/io/interfaces.h"
#include "arrow/memory_pool.h"
#include "arrow/result.h"
#include "arrow/util/type_fwd.h"

namespace warpfold::formats {

// INVALID_ARGUMENT with the same message.
absl::Status FromArrow(const arrow::Status& status);

template <typename T>
absl::StatusOr<T> FromArrow(arrow::Result<T>&& result) {
  if (!result.ok()) return FromArrow(result.status());
  return std::move(result).ValueUnsafe();
}

// It refuses to hold more than 4 GiB, whatever size a file states.
arrow::MemoryPool* Pool();

// As File::ReadAt.
using ReadAtFunction = std::function<absl::StatusOr<size_t>(int64_t, std::span<std::byte>)>;

// `size` is 0 if unknown, and then no reader may seek.
std::shared_ptr<arrow::io::RandomAccessFile> AsArrowFile(ReadAtFunction read, int64_t size = 0);

struct Compression {
  std::string_view signature;
  std::string_view extension;
  arrow::Compression::type codec;
};

std::span<const Compression> Compressions();

}  // namespace warpfold::formats

#endif  // WARPFOLD_CLIENT_FORMATS_IO_ARROW_IO_H_
