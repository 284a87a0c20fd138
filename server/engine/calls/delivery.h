// What becomes of finished results: they are sent in pieces, or kept as resident arrays.

#ifndef WARPFOLD_SERVER_ENGINE_CALLS_DELIVERY_H_
#define WARPFOLD_SERVER_ENGINE_CALLS_DELIVERY_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "kernels/plan/grouping.h"
#include "kernels/plan/reduction.h"
#include "server/engine/calls/serial_job.h"
#include "server/engine/engine.h"
#include "server/engine/reply.h"
#include "server/engine/request.h"

namespace warpfold::engine {

// Results that can be read in any pieces.
struct Values {
  // As core::Reduction::Read().
  using Reader = std::function<absl::Status(core::Worker&, Op, int64_t, std::span<uint64_t>,
                                            std::span<core::Verdict>)>;

  // The plan's results must have closed shapes.
  static Values Of(const core::GroupedPlan& plan, Reader read);
  static Values Of(core::Reduction& reduction);
  static Values Of(const std::vector<Result>& scalars);

  std::vector<Result> results;  // Their operations, types and shapes.
  Reader read;
  bool on_device = false;  // Whether `read` takes spans there, as a core::Reduction does.
};

// A bound on what a reply spends to describe the stored arrays.
int64_t DescriptionBytes(const StoreAs& as);

// Gives a state's next bytes, or none after the last.
using StateReader = std::function<absl::StatusOr<std::string>(core::Worker&)>;

// Makes the pieces of a reply.
class Delivery {
 public:
  virtual ~Delivery() = default;

  // As SerialJob::Read().
  virtual absl::StatusOr<Reply> Read(core::Worker& worker, int64_t bytes) = 0;
};

// An operation with no values still gets a result. With `store`, which has been checked, the pieces
// are empty but for the last, and the arrays appear with that.
std::unique_ptr<Delivery> DeliverResults(Engine& engine, Values values,
                                         std::optional<StoreAs> store);

std::unique_ptr<Delivery> DeliverState(StateReader next);

// Keeps the results of a whole array as resident arrays. `as` has been checked.
std::unique_ptr<Job> NewStoreJob(Engine& engine, const std::vector<Result>& scalars,
                                 const StoreAs& as, ReplyRoom room = {});

}  // namespace warpfold::engine

#endif  // WARPFOLD_SERVER_ENGINE_CALLS_DELIVERY_H_
