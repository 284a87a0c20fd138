// Copies between a back end's memory and elsewhere, on a worker. Each waits for the device.

#ifndef WARPFOLD_KERNELS_BACKEND_TRANSFER_H_
#define WARPFOLD_KERNELS_BACKEND_TRANSFER_H_

#include <cstddef>
#include <cstdint>
#include <span>

#include "absl/status/status.h"
#include "kernels/backend/backend.h"
#include "kernels/backend/data.h"
#include "kernels/reducers/output.h"

namespace warpfold::core {

// `to` is inside a Buffer. Data from outside the device goes through the worker's staging buffer.
absl::Status CopyToDevice(const Heap& heap, Worker& worker, std::byte* to, Data from,
                          int64_t bytes);

absl::Status CopyToHost(Worker& worker, std::span<std::byte> to, Data from);

// From a plane with eight bytes to a value. The spans may be on the host or on the device.
absl::Status CopyResults(Worker& worker, Plane from, int64_t first, std::span<uint64_t> values,
                         std::span<Verdict> verdicts);

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_BACKEND_TRANSFER_H_
