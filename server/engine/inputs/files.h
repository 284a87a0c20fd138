// The files that callers may name as inputs.

#ifndef WARPFOLD_SERVER_ENGINE_INPUTS_FILES_H_
#define WARPFOLD_SERVER_ENGINE_INPUTS_FILES_H_

#include <sys/stat.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "kernels/backend/data.h"

namespace warpfold::engine {

// The end of a long path, cut between two UTF-8 characters. gRPC drops a status that is too long.
std::string Abridge(std::string_view path);

// An open regular file. It is read with pread, so one that shrinks cannot crash the server as a
// mapping would. Thread-safe.
class File final : public core::Reader {
 public:
  // Takes the descriptor over. `name` is for errors.
  File(int descriptor, const struct stat& facts, std::string_view name);
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File() override;

  // When it was opened.
  int64_t size() const { return size_; }

  // ABORTED unless that was its st_ctim when it was opened.
  absl::Status Expect(int64_t change_time_ns) const;

  // INVALID_ARGUMENT if it starts with the header of a known format, which holds no elements.
  absl::Status CheckHasNoHeader();

  void Read(int64_t offset, std::span<std::byte> to) override;

  // ABORTED once a read has fallen short, or has found that the file was written to. To rename or
  // delete it does no harm.
  absl::Status status() const;

 private:
  static constexpr int kShrank = -1;
  static constexpr int kChanged = -2;

  const int descriptor_;
  const int64_t size_;
  const int64_t write_time_ns_;
  const int64_t change_time_ns_;
  const std::string name_;
  std::atomic<int> fault_ = 0;  // An errno, kShrank or kChanged.
};

// The folders whose files callers may read. Thread-safe.
class DataRoots {
 public:
  // Fails unless each is a folder.
  static absl::StatusOr<DataRoots> Create(std::span<const std::string> folders);

  bool empty() const { return real_.empty(); }

  // The same folders, but only the files whose path below one starts with `prefix`: as a caller
  // gives it, and also as its symbolic links resolve.
  DataRoots Within(std::string prefix) const;

  // The path is absolute, or relative to the first root. Fails with PERMISSION_DENIED if it has
  // "..", or does not lead to a regular file under a root. It never says whether a file outside
  // them exists. It may wait for a disk, but never for a FIFO's writer.
  absl::StatusOr<std::unique_ptr<File>> Open(std::string_view path) const;

 private:
  std::vector<std::filesystem::path> real_;   // With no symbolic link in them.
  std::vector<std::filesystem::path> given_;  // As the operator spelled them.
  std::string prefix_;
};

}  // namespace warpfold::engine

#endif  // WARPFOLD_SERVER_ENGINE_INPUTS_FILES_H_
