#include "server/engine/store/dictionary.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <numeric>

namespace warpfold::engine {
namespace {

// What a string takes besides its bytes: in the list, in the map and in an Order.
constexpr int64_t kEntryBytes = 128;

absl::Status TooMany() {
  return absl::ResourceExhaustedError(
      fmt::format("there are more distinct strings than the limit of {}", Dictionary::kMaxStrings));
}

}  // namespace

absl::Status Dictionary::Intern(core::MemoryBudget& quota,
                                std::span<const std::string_view> strings, uint32_t* indices) {
  const std::lock_guard lock(mutex_);
  core::MemoryBudget::Lease& lease = leases_.try_emplace(&quota, quota).first->second;
  for (const std::string_view string : strings) {
    if (const auto found = indices_.find(string); found != indices_.end()) {
      *indices++ = found->second;
      continue;
    }
    if (string.size() > kMaxStringBytes) {
      return absl::ResourceExhaustedError(
          fmt::format("a string has {} bytes; the limit is {}", string.size(), kMaxStringBytes));
    }
    if (std::ssize(strings_) == kMaxStrings) return TooMany();
    if (!lease.Resize(lease.bytes() + kEntryBytes + std::ssize(string)).ok()) {
      return absl::ResourceExhaustedError(
          "the store has no room for more strings (--store-mib, or the token's quota)");
    }
    const auto index = static_cast<uint32_t>(strings_.size());
    indices_.emplace(strings_.emplace_back(string), index);
    *indices++ = index;
  }
  return absl::OkStatus();
}

absl::StatusOr<int64_t> Dictionary::BytesFor(std::span<const std::string_view> strings) const {
  const std::lock_guard lock(mutex_);
  int64_t count = std::ssize(strings_);
  int64_t bytes = 0;
  for (const std::string_view string : strings) {
    if (indices_.contains(string)) continue;
    if (++count > kMaxStrings) return TooMany();
    bytes += kEntryBytes + std::ssize(string);
  }
  return bytes;
}

std::vector<std::string_view> Dictionary::Look(std::span<const std::byte> indices) const {
  std::vector<std::string_view> found(indices.size() / sizeof(uint32_t));
  const std::lock_guard lock(mutex_);
  for (size_t i = 0; i < found.size(); ++i) {
    uint32_t index = 0;
    std::memcpy(&index, &indices[i * sizeof index], sizeof index);
    if (index < strings_.size()) found[i] = strings_[index];
  }
  return found;
}

std::vector<std::string_view> Dictionary::From(size_t first) const {
  const std::lock_guard lock(mutex_);
  return {strings_.begin() + static_cast<ptrdiff_t>(first), strings_.end()};
}

std::shared_ptr<const Dictionary::Order> Dictionary::Ordered() {
  const std::lock_guard lock(order_mutex_);
  const Order& old = *order_;
  const std::vector<std::string_view> added = From(old.sorted.size());
  if (added.empty()) return order_;
  std::vector<uint32_t> ascending(added.size());
  std::iota(ascending.begin(), ascending.end(), 0);
  std::ranges::sort(ascending, {}, [&](uint32_t i) { return added[i]; });

  auto order = std::make_shared<Order>();
  order->ranks.resize(old.sorted.size() + added.size());
  order->sorted.reserve(order->ranks.size());
  const auto place = [&](std::string_view string) {
    order->sorted.push_back(string);
    return static_cast<uint32_t>(order->sorted.size() - 1);
  };
  std::vector<uint32_t> moved;  // The new place of each old one.
  auto next = old.sorted.begin();
  for (const uint32_t i : ascending) {
    for (const auto end = std::lower_bound(next, old.sorted.end(), added[i]); next != end; ++next) {
      moved.push_back(place(*next));
    }
    order->ranks[old.ranks.size() + i] = place(added[i]);
  }
  for (; next != old.sorted.end(); ++next) moved.push_back(place(*next));
  for (size_t i = 0; i < old.ranks.size(); ++i) order->ranks[i] = moved[old.ranks[i]];
  return order_ = std::move(order);
}

int64_t Dictionary::bytes() const {
  const std::lock_guard lock(mutex_);
  int64_t bytes = 0;
  for (const auto& [quota, lease] : leases_) bytes += lease.bytes();
  return bytes;
}

}  // namespace warpfold::engine
