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
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "kernels/backend/backend.h"
#include "server/engine/reply.h"
#include "server/engine/request.h"
#include "server/engine/store/array_store.h"

namespace warpfold::engine {

// What every call of an upload must agree on.
struct UploadSpec {
  std::string name;
  DType dtype = DType::kF64;
  std::vector<int64_t> shape;

  bool operator==(const UploadSpec&) const = default;
};

// Every call may wait for the device. Thread-safe.
class Uploads {
 public:
  class Upload;

  Uploads(core::Backend& backend, ArrayStore& store) : backend_(backend), store_(store) {}

  // The upload that the stripe belongs to. A stripe of data begins it, if none has. One that has
  // ended lately is NOT_FOUND, so a stripe that comes late does not begin it anew.
  absl::StatusOr<std::shared_ptr<Upload>> Join(const Stripe& stripe, const UploadSpec& spec);

  // The bytes must lie within the array.
  absl::Status Write(Upload& upload, core::Worker& worker, int64_t offset, Payload bytes);

  // Fails with FAILED_PRECONDITION if bytes are missing. After any failure the upload goes on.
  // After a success no write can reach the array, not even from a call that is still open.
  absl::StatusOr<std::vector<ArrayInfo>> Commit(Upload& upload, double ttl_seconds);

  // Its memory returns at once.
  absl::Status Abort(Upload& upload);

  // Drops the uploads that no call has used for this long.
  void DropIdle(std::chrono::duration<double> idle);

  int64_t size() const;

 private:
  absl::Status Unknown(const std::string& id) const;

  // Needs the lock.
  void Forget(const std::string& id);

  core::Backend& backend_;
  ArrayStore& store_;

  mutable std::mutex mutex_;  // Never held while one of an upload's is taken.
  std::map<std::string, std::shared_ptr<Upload>> open_;
  std::deque<std::string> ended_;  // The latest.
};

}  // namespace warpfold::engine

#endif  // WARPFOLD_SERVER_ENGINE_STORE_UPLOADS_H_
