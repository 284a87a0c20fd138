// Turns the reduction of a part into the bytes of its state. They depend only on the request and
// the data: not on the back end, nor on how the data was cut.

#ifndef WARPFOLD_KERNELS_PARTIAL_WRITER_H_
#define WARPFOLD_KERNELS_PARTIAL_WRITER_H_

#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "kernels/backend/backend.h"
#include "kernels/partial/part.h"
#include "kernels/plan/reduction.h"
#include "kernels/reducers/state.h"

namespace warpfold::partial {

// In place of state.Finalize(), for a state of the part's plan that has taken in all `elements` of
// the input, with positions counted from 0. Fails as State::CheckNan() does, but with the position
// in the whole. The bytes are a few kilobytes at most.
absl::StatusOr<std::string> Write(const Part& part, const core::State& state, int64_t elements);

// Reads a state out of a reduction, in pieces. It holds about 1 MiB. Not thread-safe.
class Writer {
 public:
  // The reduction has the part's plan and options, has finished, and outlives the writer.
  static std::unique_ptr<Writer> Create(const Part& part, core::Reduction& reduction);

  virtual ~Writer() = default;

  // The next bytes, at most 1 MiB, or none after the last. An error is the device's.
  virtual absl::StatusOr<std::string> Next(core::Worker& worker) = 0;
};

}  // namespace warpfold::partial

#endif  // WARPFOLD_KERNELS_PARTIAL_WRITER_H_
