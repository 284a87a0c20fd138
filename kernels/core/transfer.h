// Copies between a back end's memory and elsewhere, on a lane. Each waits for the device.

#ifndef WARPFOLD_KERNELS_CORE_TRANSFER_H_
#define WARPFOLD_KERNELS_CORE_TRANSFER_H_

#include <cstddef>
#include <cstdint>
#include <span>

#include "absl/status/status.h"
#include "kernels/core/backend.h"
#include "kernels/core/data.h"

namespace warpfold::core {

// `to` is inside a Buffer. Data from outside the device goes through the lane's staging buffer.
absl::Status CopyToDevice(const Backend& backend, Lane& lane, std::byte* to, Data from,
                          int64_t bytes);

absl::Status CopyToHost(Lane& lane, std::span<std::byte> to, Data from);

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_CORE_TRANSFER_H_
