#include "tests/client/zip_file.h"

#include <algorithm>
#include <string_view>

namespace warpfold::test {
namespace {

constexpr uint64_t kSeeZip64 = 0xffffffff;

std::string Number(uint64_t value, size_t bytes) {
  return {reinterpret_cast<const char*>(&value), bytes};
}

uint32_t Crc32(std::string_view bytes) {
  uint32_t crc = ~0U;
  for (const unsigned char byte : bytes) {
    crc ^= byte;
    for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ (crc & 1) * 0xedb88320;
  }
  return ~crc;
}

// A deflate stream of blocks that compress nothing.
std::string Deflate(std::string_view bytes) {
  std::string stream;
  do {
    const size_t size = std::min<size_t>(bytes.size(), 0xffff);
    stream += Number(size == bytes.size() ? 1 : 0, 1) + Number(size, 2) + Number(~size, 2);
    stream += bytes.substr(0, size);
    bytes.remove_prefix(size);
  } while (!bytes.empty());
  return stream;
}

}  // namespace

std::string Zip(const std::vector<ZipEntry>& entries, bool zip64) {
  std::string file;
  std::string directory;
  for (const ZipEntry& entry : entries) {
    const std::string data = entry.method == kDeflated ? Deflate(entry.content) : entry.content;
    const uint64_t size = entry.stated_size.value_or(entry.content.size());
    const std::string extra =
        zip64 ? Number(1, 2) + Number(16, 2) + Number(size, 8) + Number(data.size(), 8) : "";
    const std::string common = Number(45, 2) + Number(entry.flags, 2) + Number(entry.method, 2) +
                               Number(0x210000, 4) + Number(Crc32(entry.content), 4) +
                               Number(zip64 ? kSeeZip64 : data.size(), 4) +
                               Number(zip64 ? kSeeZip64 : size, 4) + Number(entry.name.size(), 2) +
                               Number(extra.size(), 2);
    directory.append("PK\1\2").append(Number(45, 2)).append(common).append(10, '\0');
    directory.append(Number(file.size(), 4)).append(entry.name).append(extra);
    file.append("PK\3\4").append(common).append(entry.name).append(extra).append(data);
  }
  const size_t start = file.size();
  file += directory;
  if (zip64) {
    const size_t end = file.size();
    file += "PK\6\6" + Number(44, 8) + Number(45, 2) + Number(45, 2) + Number(0, 8) +
            Number(entries.size(), 8) + Number(entries.size(), 8) + Number(directory.size(), 8) +
            Number(start, 8) + "PK\6\7" + Number(0, 4) + Number(end, 8) + Number(1, 4);
  }
  return file + "PK\5\6" + Number(0, 4) + Number(entries.size(), 2) + Number(entries.size(), 2) +
         Number(directory.size(), 4) + Number(zip64 ? kSeeZip64 : start, 4) + Number(0, 2);
}

}  // namespace warpfold::test
