// Arrays that several calls fill at once, each with a stripe of the bytes.

#ifndef WARPFOLD_SERVER_ENGINE_STORE_UPLOADS_H_
#define WARPFOLD_SERVER_ENGINE_STORE_UPLOADS_H_

#include <chrono>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "kernels/backend/backend.h"
#include "server/engine/reply.h"
#include "server/engine/request.h"
#include "server/engine/scheduling/patience.h"
#include "server/engine/store/array_store.h"
#include "server/engine/store/tally.h"

namespace warpfold::engine {

// What every call of an upload must agree on.
struct UploadSpec {
  std::string name;
  DType dtype = DType::kF64;
  std::vector<int64_t> shape;

  bool operator==(const UploadSpec&) const = default;
};

// Each `store` is the caller's view. Callers with different prefixes have ids of their own. Every
// call may wait for the device. Thread-safe.
class Uploads {
 public:
  class Upload;

  // `whole` is a view with all rights.
  Uploads(core::Backend& backend, const ArrayStore& whole) : backend_(backend), whole_(whole) {}

  // The upload that the stripe belongs to. A stripe of data begins it, if none has. One that has
  // ended lately is NOT_FOUND, so a stripe that comes late does not begin it anew.
  absl::StatusOr<std::shared_ptr<Upload>> Join(ArrayStore& store, const Stripe& stripe,
                                               const UploadSpec& spec);

  // The bytes must lie within the array. The first that come take the room for all.
  absl::Status Write(ArrayStore& store, Upload& upload, core::Worker& worker, int64_t offset,
                     Payload bytes);

  // Fails with FAILED_PRECONDITION if bytes are missing. After any failure the upload goes on.
  // After a success no write can reach the array, not even from a call that is still open.
  absl::StatusOr<std::vector<ArrayInfo>> Commit(ArrayStore& store, Upload& upload,
                                                double ttl_seconds);

  // Its memory returns at once.
  absl::Status Abort(Upload& upload);

  // The uploads that have exhausted the patience, with the bytes that each holds. If `account` is
  // not null, only those that count against that quota.
  std::vector<std::pair<std::shared_ptr<Upload>, int64_t>> Stalled(
      const Patience& patience, const core::MemoryBudget* account) const;

  // Drops the uploads that no call has used for this long.
  void DropIdle(std::chrono::duration<double> idle);

  int64_t size() const;

 private:
  absl::Status Unknown(const std::string& id) const;

  // Needs the lock.
  void Forget(const std::string& key);

  core::Backend& backend_;
  const ArrayStore& whole_;

  mutable std::mutex mutex_;  // Never held while one of an upload's is taken.
  std::map<std::string, std::shared_ptr<Upload>> open_;  // By prefix and id.
  std::deque<std::string> ended_;                        // The latest.
  Tally places_{whole_.options().max_arrays};
};

}  // namespace warpfold::engine

#endif  // WARPFOLD_SERVER_ENGINE_STORE_UPLOADS_H_
