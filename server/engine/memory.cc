#include "server/engine/memory.h"

#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <string>
#include <string_view>

namespace warpfold::engine {
namespace {

namespace fs = std::filesystem;

// Lowers `bytes` to the limit in `file` of each folder from `mount` down to `group`. In a container
// the mount is often the group itself, and the folders below it are missing.
void ApplyLimits(fs::path mount, const fs::path& group, const char* file, int64_t& bytes) {
  const auto apply = [&] {
    int64_t limit = 0;  // "max" is no number.
    if (std::ifstream(mount / file) >> limit && limit > 0) bytes = std::min(bytes, limit);
  };
  apply();
  for (const fs::path& name : group.relative_path()) {
    mount /= name;
    apply();
  }
}

}  // namespace

int64_t HostMemoryBytes(const fs::path& root) {
  constexpr std::string_view kVersion2 = "0::";
  constexpr std::string_view kVersion1 = ":memory:";
  int64_t bytes = int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE);
  const fs::path mount = root / "sys/fs/cgroup";
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    if (line.starts_with(kVersion2)) {
      ApplyLimits(mount, line.substr(kVersion2.size()), "memory.max", bytes);
    } else if (const size_t at = line.find(kVersion1); at != std::string::npos) {
      ApplyLimits(mount / "memory", line.substr(at + kVersion1.size()), "memory.limit_in_bytes",
                  bytes);
    }
  }
  return bytes;
}

MemoryShares DivideMemory(const core::BackendInfo& backend, MemoryShares asked) {
  const int64_t all =
      backend.memory_bytes > 0 ? backend.memory_bytes / 5 * 4 : HostMemoryBytes() / 2;
  const auto share = [all](int64_t own, int64_t other) {
    if (own > 0) return own;
    return other > 0 ? std::max(all - other, all / 10) : all / 2;
  };
  return {.requests = share(asked.requests, asked.store),
          .store = share(asked.store, asked.requests)};
}

}  // namespace warpfold::engine
