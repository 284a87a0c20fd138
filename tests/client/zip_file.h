// Makes ZIP archives, with no code that the readers share.

#ifndef WARPFOLD_TESTS_CLIENT_ZIP_FILE_H_
#define WARPFOLD_TESTS_CLIENT_ZIP_FILE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace warpfold::test {

inline constexpr int kStored = 0;
inline constexpr int kDeflated = 8;

struct ZipEntry {
  std::string name;
  std::string content;
  int method = kStored;
  int flags = 0;
  // Takes the place of the content's size. It needs ZIP64 if it is large.
  std::optional<uint64_t> stated_size;
};

std::string Zip(const std::vector<ZipEntry>& entries, bool zip64 = false);

}  // namespace warpfold::test

#endif  // WARPFOLD_TESTS_CLIENT_ZIP_FILE_H_
