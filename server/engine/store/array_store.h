// The resident arrays and tables of a server, by name.

#ifndef WARPFOLD_SERVER_ENGINE_STORE_ARRAY_STORE_H_
#define WARPFOLD_SERVER_ENGINE_STORE_ARRAY_STORE_H_

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "kernels/backend/backend.h"
#include "kernels/backend/memory_budget.h"
#include "server/engine/reply.h"
#include "server/engine/request.h"
#include "server/engine/rights.h"
#include "server/engine/store/resident_array.h"
#include "server/engine/store/resident_table.h"
#include "server/engine/store/tally.h"

namespace warpfold::engine {

inline constexpr size_t kMaxNameLength = 255;

// These fail with INVALID_ARGUMENT. `what` is as in "an array's name".
absl::Status CheckName(std::string_view name, std::string_view what = "an array's name",
                       size_t max_length = kMaxNameLength);
absl::Status CheckNamesAndTtl(const StoreAs& as);

// The same, and that each of the operations has a name.
absl::Status CheckStoreAs(const StoreAs& as, size_t operations);

// A time in floating point, which no time to live can overflow.
using Moment = std::chrono::time_point<std::chrono::steady_clock, std::chrono::duration<double>>;

struct StoreOptions {
  int64_t bytes = 0;  // The quota. For an engine, 0 is as in DivideMemory().
  int64_t max_arrays = 1 << 16;
  std::function<Moment()> now = [] { return Moment(std::chrono::steady_clock::now()); };
  // If there is one, it is told each name that is freed because its time is up. It must not block.
  std::function<void(std::string_view)> on_expiry;
};

// The store as callers with some rights see it. Whatever those rights do not allow fails with
// PERMISSION_DENIED, whether or not the name exists.
//
// A full store refuses with RESOURCE_EXHAUSTED, and never evicts. Whatever may free an array may
// wait for the device, so only the look-ups and the getters are sure not to. Thread-safe.
class ArrayStore {
 public:
  class Contents;

  using Array = std::shared_ptr<ResidentArray>;

  struct Found {
    Array array;
    ArrayInfo info;
  };

  using Table = std::shared_ptr<const ResidentTable>;

  struct FoundTable {
    Table table;
    TableInfo info;
  };

  struct Page {
    std::vector<ArrayInfo> arrays;
    std::vector<TableInfo> tables;
    std::string last;  // The last name of either.
    bool more = false;
  };

  // The contents must outlive its use. It sets the quota of the rights' account.
  ArrayStore(Contents& contents, Rights rights);

  // Whether the rights allow these names to be given, replaced and deleted.
  absl::Status CheckWritable(std::span<const std::string> names) const;

  // Whether arrays of these names and this size would fit now. It reserves nothing.
  absl::Status CheckRoom(std::span<const std::string> names, int64_t bytes);

  // An array with no name yet and unspecified elements, which the quota counts.
  absl::StatusOr<Array> Allocate(DType dtype, std::span<const int64_t> shape);

  // `wanted` bytes if there is room for them, and otherwise fewer, but at least those `needed`.
  absl::StatusOr<std::shared_ptr<Allocation>> AllocateBytes(int64_t needed, int64_t wanted);

  // Gives each array its name, which has been checked: all at once, or none.
  absl::StatusOr<std::vector<ArrayInfo>> Publish(const StoreAs& as, std::span<const Array> arrays);

  // The arrays that had these names at one moment, or NOT_FOUND. A table's column of numbers is the
  // array TABLE/COLUMN, unless an array has that name.
  absl::StatusOr<std::vector<Array>> Find(std::span<const std::string_view> names) const;
  absl::StatusOr<Found> Describe(std::string_view name) const;

  // Gives a table its name, which has been checked. With `follows`, it is the next version of that
  // table, or if that is null, the first. It then keeps the old time to live unless it has one, and
  // fails with ABORTED if the name has come to stand for anything else.
  absl::StatusOr<TableInfo> PublishTable(
      const std::string& name, Table table, double ttl_seconds,
      std::optional<const ResidentTable*> follows = std::nullopt);

  // NOT_FOUND, or INVALID_ARGUMENT if the name is an array's.
  absl::StatusOr<FoundTable> FindTable(std::string_view name) const;

  // Whoever holds it may write behind the rows of the name's table.
  std::mutex& AppendLock(std::string_view name);

  // Up to `limit` of the names that start with `prefix` and come after `after`, in order. It
  // leaves out those that the rights do not show.
  Page List(std::string_view prefix, std::string_view after, size_t limit);

  absl::Status Delete(std::string_view name);

  // Frees the arrays whose time is up. They cannot be found from that time on, freed or not.
  void Expire();

  const StoreOptions& options() const;
  const std::string& instance() const;
  const Rights& rights() const { return rights_; }

  // The account's, if there is one.
  core::MemoryBudget& quota() { return quota_; }

  // For the sorted form of keys. Any reader may cause that, so no account pays for it.
  core::MemoryBudget& whole_quota();

  // The account's, if the rights have a prefix or a quota, and otherwise the whole store's.
  int64_t used_bytes() const;

  // What the account may use, if the store is otherwise empty.
  int64_t limit_bytes() const { return quota_.limit(); }

  // As MemoryBudget::Missing(), for either quota. The second tells whether it was the account's.
  int64_t Missing(const absl::Status& status) const;
  static bool IsOverAccount(const absl::Status& status);

  int64_t size() const;

 private:
  struct Entry {
    Array array;  // It has one of these two.
    Table table;
    Moment expiry;
    std::string account;  // Of the caller that gave it its name.

    double SecondsLeft(Moment now) const {
      return expiry == Moment::max() ? 0 : (expiry - now).count();
    }
  };
  using Entries = std::map<std::string, Entry, std::less<>>;

  absl::Status CheckVisible(std::string_view name) const;
  absl::Status CheckBytes(int64_t bytes) const;
  absl::Status Full(int64_t bytes) const;

  // These need the lock.
  const Entry* Lookup(std::string_view name, Moment now) const;
  absl::StatusOr<std::pair<Array, const Entry*>> LookupArray(std::string_view name,
                                                             Moment now) const;
  absl::Status NotFound(std::string_view what, std::string_view name) const;
  absl::Status CheckCount(std::span<const std::string> names) const;
  Entry Replace(const std::string& name, Entry entry);  // Returns what had the name.
  Entries::node_type Extract(Entries::iterator entry);

  Contents& all_;
  const Rights rights_;
  core::MemoryBudget& quota_;
};

// What every view of one store shares.
class ArrayStore::Contents {
 public:
  // The back end must outlive it, and it must outlive its arrays. `instance` is for errors.
  Contents(core::Backend& backend, StoreOptions options, std::string instance)
      : backend_(backend),
        options_(std::move(options)),
        instance_(std::move(instance)),
        quota_(options_.bytes, "--store-mib") {}

 private:
  friend class ArrayStore;

  core::MemoryBudget& QuotaFor(const Rights& rights);

  core::Backend& backend_;
  const StoreOptions options_;
  const std::string instance_;
  core::MemoryBudget quota_;

  std::array<std::mutex, 64> append_locks_;

  mutable std::mutex mutex_;
  // An account is kept for good, since its arrays may outlast its tokens.
  std::map<std::string, core::MemoryBudget> accounts_;
  Entries entries_;
  Tally names_{options_.max_arrays};
  Moment next_expiry_ = Moment::max();  // No entry expires before it.
};

}  // namespace warpfold::engine

#endif  // WARPFOLD_SERVER_ENGINE_STORE_ARRAY_STORE_H_
