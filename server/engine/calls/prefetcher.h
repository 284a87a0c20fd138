// Reads files on several workers for a reduction that must take its input in order.

#ifndef WARPFOLD_SERVER_ENGINE_CALLS_PREFETCHER_H_
#define WARPFOLD_SERVER_ENGINE_CALLS_PREFETCHER_H_

#include <cstdint>
#include <functional>
#include <memory>

#include "absl/status/status.h"
#include "kernels/backend/chunk.h"
#include "server/engine/calls/fanout.h"
#include "server/engine/engine.h"
#include "server/engine/inputs/input_cursor.h"

namespace warpfold::engine {

using SliceConsumer = std::function<absl::Status(core::Worker&, const PlacedChunk&)>;

// Cuts `input` into slices of `length` elements. Several workers copy the next slices from their
// files into buffers on the device, while one at a time gives them to `consume`, in order.
//
// Returns null if that gains nothing, or if there is no memory to spare for two buffers. Make and
// destroy it on a worker's thread.
std::unique_ptr<Fanout> NewPrefetcher(Engine& engine, const core::Arrays& arrays,
                                      const PlacedChunk& input, int64_t length,
                                      SliceConsumer consume);

}  // namespace warpfold::engine

#endif  // WARPFOLD_SERVER_ENGINE_CALLS_PREFETCHER_H_
