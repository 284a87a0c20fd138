// How much memory a server may give to requests, and to resident arrays.

#ifndef WARPFOLD_SERVER_ENGINE_MEMORY_H_
#define WARPFOLD_SERVER_ENGINE_MEMORY_H_

#include <cstdint>
#include <filesystem>

#include "kernels/backend/backend.h"

namespace warpfold::engine {

// The host's memory, or the tightest limit of this process's cgroup and those above it, if that is
// less. `root` is where /proc and /sys are.
int64_t HostMemoryBytes(const std::filesystem::path& root = "/");

struct MemoryShares {
  int64_t requests = 0;
  int64_t store = 0;

  bool operator==(const MemoryShares&) const = default;
};

// Fills in the shares that are 0, from 80% of the device's memory, or half of the host's if the
// device has none of its own. Two get half of that each. One gets what the other leaves, but at
// least a tenth.
MemoryShares DivideMemory(const core::BackendInfo& backend, MemoryShares asked);

}  // namespace warpfold::engine

#endif  // WARPFOLD_SERVER_ENGINE_MEMORY_H_
