// The distinct strings of a column, each with the index that its rows hold.

#ifndef WARPFOLD_SERVER_ENGINE_STORE_DICTIONARY_H_
#define WARPFOLD_SERVER_ENGINE_STORE_DICTIONARY_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "kernels/backend/memory_budget.h"

namespace warpfold::engine {

// It only grows, so all versions of a table share it. It lies in host memory, which the store's
// quota counts. The views that it gives last as long as it does. Thread-safe.
class Dictionary {
 public:
  static constexpr int64_t kMaxStrings = 1 << 24;
  static constexpr size_t kMaxStringBytes = 1 << 20;

  // The strings in the order of their bytes, and for each index, its string's place among them.
  struct Order {
    std::vector<std::string_view> sorted;
    std::vector<uint32_t> ranks;
  };

  // Writes the index of each string, and adds those that are new, which `quota` counts from then
  // on. Fails with RESOURCE_EXHAUSTED.
  absl::Status Intern(core::MemoryBudget& quota, std::span<const std::string_view> strings,
                      uint32_t* indices);

  // What Intern() would take of the quota for these distinct strings, or the error of one too many.
  absl::StatusOr<int64_t> BytesFor(std::span<const std::string_view> strings) const;

  // The strings of packed indices. One that it lacks, as a null may have, gives an empty string.
  std::vector<std::string_view> Look(std::span<const std::byte> indices) const;

  // The strings from an index on.
  std::vector<std::string_view> From(size_t first) const;

  // Of at least the strings that it has now. Only those that came since the last call are sorted.
  std::shared_ptr<const Order> Ordered();

  int64_t bytes() const;

 private:
  mutable std::mutex mutex_;
  std::map<const core::MemoryBudget*, core::MemoryBudget::Lease> leases_;
  std::deque<std::string> strings_;
  absl::flat_hash_map<std::string_view, uint32_t> indices_;

  std::mutex order_mutex_;  // Apart, so that an append need not wait for a sort.
  std::shared_ptr<const Order> order_ = std::make_shared<Order>();
};

}  // namespace warpfold::engine

#endif  // WARPFOLD_SERVER_ENGINE_STORE_DICTIONARY_H_
