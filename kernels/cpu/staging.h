// The CPU's staging buffer, which only data behind a reader needs.

#ifndef WARPFOLD_KERNELS_CPU_STAGING_H_
#define WARPFOLD_KERNELS_CPU_STAGING_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "kernels/backend/data.h"

namespace warpfold::cpu {

class Staging {
 public:
  // The address lasts until Clear().
  const std::byte* Place(core::Data data, int64_t bytes) {
    if (!data.has_reader()) return data.address();
    std::byte* const copy =
        copies_.emplace_back(std::make_unique_for_overwrite<std::byte[]>(bytes)).get();
    data.CopyTo({copy, static_cast<size_t>(bytes)});
    return copy;
  }

  void Clear() { copies_.clear(); }

 private:
  std::vector<std::unique_ptr<std::byte[]>> copies_;
};

}  // namespace warpfold::cpu

#endif  // WARPFOLD_KERNELS_CPU_STAGING_H_
