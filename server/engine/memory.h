// How much memory a server may give to grouped requests.

#ifndef WARPFOLD_SERVER_ENGINE_MEMORY_H_
#define WARPFOLD_SERVER_ENGINE_MEMORY_H_

#include <cstdint>
#include <filesystem>

#include "kernels/core/backend.h"

namespace warpfold::engine {

// The host's memory, or the tightest limit of this process's cgroup and those above it, if that is
// less. `root` is where /proc and /sys are.
int64_t HostMemoryBytes(const std::filesystem::path& root = "/");

// 80% of the device's memory, or half of the host's if the device has none of its own.
int64_t DefaultMemoryBytes(const core::BackendInfo& backend);

}  // namespace warpfold::engine

#endif  // WARPFOLD_SERVER_ENGINE_MEMORY_H_
