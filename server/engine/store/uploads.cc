#include "server/engine/store/uploads.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <atomic>
#include <iterator>
#include <shared_mutex>
#include <utility>

#include "kernels/backend/transfer.h"
#include "kernels/types/status_macros.h"

namespace warpfold::engine {
namespace {

constexpr size_t kRememberedEnds = 1024;
constexpr size_t kMaxRanges = 4096;

// Which bytes of an array have arrived. Thread-safe.
class Coverage {
 public:
  absl::Status Add(int64_t begin, int64_t end) {
    const std::lock_guard lock(mutex_);
    auto range = ranges_.upper_bound(begin);
    if (range != ranges_.begin() && std::prev(range)->second >= begin) --range;
    for (; range != ranges_.end() && range->first <= end; range = ranges_.erase(range)) {
      begin = std::min(begin, range->first);
      end = std::max(end, range->second);
    }
    if (ranges_.size() == kMaxRanges) {
      return absl::ResourceExhaustedError(fmt::format(
          "the upload has {} ranges with gaps between them, which is the limit", kMaxRanges));
    }
    ranges_[begin] = end;
    return absl::OkStatus();
  }

  // The first gap, which is empty if they all have arrived.
  std::pair<int64_t, int64_t> Gap(int64_t size) {
    const std::lock_guard lock(mutex_);
    const int64_t begin = ranges_.contains(0) ? ranges_[0] : 0;
    const auto next = ranges_.upper_bound(begin);
    return {begin, next != ranges_.end() ? next->first : size};
  }

 private:
  std::mutex mutex_;
  std::map<int64_t, int64_t> ranges_;  // Begins and ends. No two touch.
};

std::string Text(const UploadSpec& spec) {
  return fmt::format("'{}', {} [{}]", spec.name, core::Info(spec.dtype).name,
                     fmt::join(spec.shape, ", "));
}

}  // namespace

class Uploads::Upload {
 public:
  // Takes the room for the array, if it has none. It needs the lock to itself.
  absl::Status Allocate(ArrayStore& store) {
    if (ended || array != nullptr) return absl::OkStatus();
    WARPFOLD_ASSIGN_OR_RETURN(array, store.Allocate(spec.dtype, spec.shape));
    since = store.options().now();
    account = &store.quota();
    held = array->bytes();
    return absl::OkStatus();
  }

  const std::string key;
  const std::string id;
  const std::string owner;  // The account that began it.
  const UploadSpec spec;
  std::atomic<Moment> used;

  std::atomic<Moment> since;  // When it took its room.
  std::atomic<const core::MemoryBudget*> account = nullptr;
  std::atomic<int64_t> held = 0;
  std::atomic<int64_t> written = 0;

  std::shared_mutex mutex;  // Writes share it, so that the end waits for them.
  ArrayStore::Array array;
  bool ended = false;
  Coverage coverage;
};

absl::Status Uploads::Unknown(const std::string& id) const {
  return absl::NotFoundError(fmt::format(
      "there is no upload '{}' on the server instance {}: it never began there, has "
      "ended, was idle for too long (--idle-seconds), or stalled while others needed its room",
      id, whole_.instance()));
}

absl::StatusOr<std::shared_ptr<Uploads::Upload>> Uploads::Join(ArrayStore& store,
                                                               const Stripe& stripe,
                                                               const UploadSpec& spec) {
  const std::string& id = stripe.upload;
  const std::string key = store.rights().prefix + " " + id;
  const Moment now = whole_.options().now();
  const std::lock_guard lock(mutex_);
  if (const auto found = open_.find(key); found != open_.end()) {
    if (found->second->spec != spec) {
      return absl::InvalidArgumentError(
          fmt::format("the upload '{}' is of {}, but this step has {}", id,
                      Text(found->second->spec), Text(spec)));
    }
    found->second->used = now;
    return found->second;
  }

  if (std::ranges::find(ended_, key) != ended_.end()) return Unknown(id);
  if (stripe.kind == Stripe::Kind::kAbort) {
    Forget(key);  // Its first stripe may be on its way.
    return Unknown(id);
  }
  const int64_t bytes = BytesOf(spec.dtype, spec.shape);
  if (stripe.kind == Stripe::Kind::kCommit && bytes > 0) return Unknown(id);
  if (std::ssize(open_) >= whole_.options().max_arrays) {
    return absl::ResourceExhaustedError(
        fmt::format("{} uploads are under way, which is the limit (--max-arrays)", open_.size()));
  }
  WARPFOLD_RETURN_IF_ERROR(places_.CheckShare(store.rights(), 1, "uploads under way"));
  WARPFOLD_RETURN_IF_ERROR(store.CheckRoom({&spec.name, 1}, bytes));
  places_.Take(store.rights().account);
  return open_[key] = std::make_shared<Upload>(key, id, store.rights().account, spec, now);
}

absl::Status Uploads::Write(ArrayStore& store, Upload& upload, core::Worker& worker, int64_t offset,
                            Payload bytes) {
  if (!bytes.empty() && upload.held == 0) {
    const std::lock_guard alone(upload.mutex);
    WARPFOLD_RETURN_IF_ERROR(upload.Allocate(store));
  }
  const std::shared_lock lock(upload.mutex);
  if (upload.ended) return Unknown(upload.id);
  upload.written += bytes.size();
  upload.used = whole_.options().now();
  if (bytes.empty()) return absl::OkStatus();
  WARPFOLD_RETURN_IF_ERROR(core::CopyToDevice(backend_, worker, upload.array->address() + offset,
                                              bytes.data(), bytes.size()));
  return upload.coverage.Add(offset, offset + bytes.size());
}

absl::StatusOr<std::vector<ArrayInfo>> Uploads::Commit(ArrayStore& store, Upload& upload,
                                                       double ttl_seconds) {
  const std::lock_guard ending(upload.mutex);
  if (upload.ended) return Unknown(upload.id);
  const int64_t bytes = BytesOf(upload.spec.dtype, upload.spec.shape);
  if (const auto [begin, end] = upload.coverage.Gap(bytes); begin < end) {
    return absl::FailedPreconditionError(
        fmt::format("the upload '{}' lacks the bytes from {} up to {}", upload.id, begin, end));
  }
  WARPFOLD_RETURN_IF_ERROR(upload.Allocate(store));  // If it has no elements.
  WARPFOLD_ASSIGN_OR_RETURN(std::vector<ArrayInfo> infos,
                            store.Publish({{upload.spec.name}, ttl_seconds}, {&upload.array, 1}));
  upload.ended = true;
  upload.array = nullptr;
  const std::lock_guard lock(mutex_);
  Forget(upload.key);
  return infos;
}

absl::Status Uploads::Abort(Upload& upload) {
  const std::lock_guard ending(upload.mutex);
  if (std::exchange(upload.ended, true)) return Unknown(upload.id);
  upload.array = nullptr;
  const std::lock_guard lock(mutex_);
  Forget(upload.key);
  return absl::OkStatus();
}

std::vector<std::pair<std::shared_ptr<Uploads::Upload>, int64_t>> Uploads::Stalled(
    const Patience& patience, const core::MemoryBudget* account) const {
  std::vector<std::pair<std::shared_ptr<Upload>, int64_t>> stalled;
  const Moment now = whole_.options().now();
  const std::lock_guard lock(mutex_);
  for (const auto& [key, upload] : open_) {
    const int64_t held = upload->held;
    if (held == 0 || (account != nullptr && account != upload->account)) continue;
    if (patience.Exhausted(now - upload->used.load(), now - upload->since.load(),
                           upload->written)) {
      stalled.emplace_back(upload, held);
    }
  }
  return stalled;
}

void Uploads::DropIdle(std::chrono::duration<double> idle) {
  std::vector<std::shared_ptr<Upload>> dropped;  // They are freed without the lock.
  const std::lock_guard lock(mutex_);
  const Moment too_old = whole_.options().now() - idle;
  for (const auto& [key, upload] : open_) {
    // A call that has joined it has an idle time of its own.
    if (upload.use_count() == 1 && upload->used.load() <= too_old) dropped.push_back(upload);
  }
  for (const std::shared_ptr<Upload>& upload : dropped) Forget(upload->key);
}

void Uploads::Forget(const std::string& key) {
  ended_.push_back(key);
  if (ended_.size() > kRememberedEnds) ended_.pop_front();
  const auto found = open_.find(key);
  if (found == open_.end()) return;
  places_.GiveBack(found->second->owner);
  open_.erase(found);
}

int64_t Uploads::size() const {
  const std::lock_guard lock(mutex_);
  return std::ssize(open_);
}

}  // namespace warpfold::engine
