// Adds context to an error.

#ifndef WARPFOLD_KERNELS_TYPES_PREFIXED_H_
#define WARPFOLD_KERNELS_TYPES_PREFIXED_H_

#include <string>

#include "absl/status/status.h"

namespace warpfold::core {

// The same code and payloads, with `prefix` before the message.
inline absl::Status Prefixed(const std::string& prefix, const absl::Status& status) {
  absl::Status longer(status.code(), prefix + std::string(status.message()));
  status.ForEachPayload([&](auto key, const auto& payload) { longer.SetPayload(key, payload); });
  return longer;
}

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_TYPES_PREFIXED_H_
