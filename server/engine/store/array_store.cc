// An array that loses its name is held until the lock is released, since freeing it may wait.

#include "server/engine/store/array_store.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/strings/ascii.h"
#include "kernels/types/status_macros.h"

namespace warpfold::engine {

absl::Status CheckName(std::string_view name, std::string_view what, size_t max_length) {
  constexpr std::string_view kMarks = "_-./:";
  if (name.empty() || name.size() > max_length) {
    return absl::InvalidArgumentError(
        fmt::format("{} must have 1 to {} characters, not {}", what, max_length, name.size()));
  }
  const auto allowed = [&](char c) {
    return absl::ascii_isalnum(c) || kMarks.find(c) != std::string_view::npos;
  };
  if (std::ranges::all_of(name, allowed)) return absl::OkStatus();
  return absl::InvalidArgumentError(
      fmt::format("{} may have only ASCII letters, digits and characters of \"{}\", but it is '{}'",
                  what, kMarks, name));
}

absl::Status CheckNamesAndTtl(const StoreAs& as) {
  for (auto name = as.names.begin(); name != as.names.end(); ++name) {
    WARPFOLD_RETURN_IF_ERROR(CheckName(*name));
    if (std::find(as.names.begin(), name, *name) != name) {
      return absl::InvalidArgumentError(fmt::format("two results have the name '{}'", *name));
    }
  }
  if (std::isfinite(as.ttl_seconds) && as.ttl_seconds >= 0) return absl::OkStatus();
  return absl::InvalidArgumentError(
      fmt::format("a time to live must be finite and not negative, but it is {}", as.ttl_seconds));
}

absl::Status CheckStoreAs(const StoreAs& as, size_t operations) {
  if (as.names.size() == operations) return CheckNamesAndTtl(as);
  return absl::InvalidArgumentError(fmt::format(
      "storing needs a name for each operation: there are {} for {}", as.names.size(), operations));
}

ArrayStore::ArrayStore(core::Backend& backend, StoreOptions options, std::string instance)
    : backend_(backend),
      options_(std::move(options)),
      instance_(std::move(instance)),
      quota_(options_.bytes) {}

absl::Status ArrayStore::Full(int64_t bytes) const {
  return absl::ResourceExhaustedError(fmt::format(
      "the store has no room for {} more bytes: {} of its {} are in use (--store-mib). An array "
      "that is being replaced counts until the new one is complete",
      bytes, quota_.used(), quota_.limit()));
}

absl::Status ArrayStore::CheckCount(std::span<const std::string> names) const {
  const int64_t added = std::ranges::count_if(
      names, [this](const std::string& name) { return !entries_.contains(name); });
  if (std::ssize(entries_) + added <= options_.max_arrays) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      fmt::format("the store has no room for {} more array{}: it has {} of its limit of {} "
                  "(--max-arrays)",
                  added, added == 1 ? "" : "s", entries_.size(), options_.max_arrays));
}

absl::Status ArrayStore::CheckRoom(std::span<const std::string> names, int64_t bytes) {
  const auto check = [&] {
    if (bytes > quota_.limit() - quota_.used()) return Full(bytes);
    const std::lock_guard lock(mutex_);
    return CheckCount(names);
  };
  if (check().ok()) return absl::OkStatus();
  Expire();
  return check();
}

absl::StatusOr<ArrayStore::Array> ArrayStore::Allocate(DType dtype,
                                                       std::span<const int64_t> shape) {
  Expire();
  const int64_t bytes = BytesOf(dtype, shape);
  core::MemoryBudget::Lease lease(quota_);
  if (!lease.Resize(bytes).ok()) return Full(bytes);
  WARPFOLD_ASSIGN_OR_RETURN(std::unique_ptr<core::Buffer> buffer, backend_.Allocate(bytes));
  return std::make_shared<ResidentArray>(dtype, shape, quota_, std::move(lease), std::move(buffer));
}

absl::StatusOr<std::vector<ArrayInfo>> ArrayStore::Publish(const StoreAs& as,
                                                           std::span<const Array> arrays) {
  Expire();
  std::vector<Array> replaced;
  const std::lock_guard lock(mutex_);
  WARPFOLD_RETURN_IF_ERROR(CheckCount(as.names));
  const Moment now = options_.now();
  const Moment expiry = as.ttl_seconds > 0 ? now + Moment::duration(as.ttl_seconds) : Moment::max();
  next_expiry_ = std::min(next_expiry_, expiry);
  std::vector<ArrayInfo> infos;
  for (size_t i = 0; i < arrays.size(); ++i) {
    Entries::value_type& entry = *entries_.try_emplace(as.names[i]).first;
    replaced.push_back(std::exchange(entry.second, {arrays[i], expiry}).array);
    infos.push_back(InfoOf(entry, now));
    infos.back().ttl_seconds = as.ttl_seconds;  // As it was given, with no rounding.
  }
  return infos;
}

ArrayInfo ArrayStore::InfoOf(const Entries::value_type& entry, Moment now) {
  const auto& [array, expiry] = entry.second;
  return {.name = entry.first,
          .dtype = array->dtype(),
          .shape = array->shape(),
          .bytes = array->bytes(),
          .sorted_bytes = array->sorted_bytes(),
          .ttl_seconds = expiry == Moment::max() ? 0 : (expiry - now).count()};
}

absl::StatusOr<ArrayStore::Entries::const_iterator> ArrayStore::Lookup(std::string_view name,
                                                                       Moment now) const {
  const auto found = entries_.find(name);
  if (found != entries_.end() && found->second.expiry > now) return found;
  WARPFOLD_RETURN_IF_ERROR(CheckName(name));
  return absl::NotFoundError(
      fmt::format("there is no resident array '{}' on the server instance {}", name, instance_));
}

absl::StatusOr<std::vector<ArrayStore::Array>> ArrayStore::Find(
    std::span<const std::string_view> names) const {
  std::vector<Array> arrays;
  if (names.empty()) return arrays;
  const std::lock_guard lock(mutex_);
  const Moment now = options_.now();
  for (const std::string_view name : names) {
    WARPFOLD_ASSIGN_OR_RETURN(const auto entry, Lookup(name, now));
    arrays.push_back(entry->second.array);
  }
  return arrays;
}

absl::StatusOr<ArrayStore::Found> ArrayStore::Describe(std::string_view name) const {
  const std::lock_guard lock(mutex_);
  const Moment now = options_.now();
  WARPFOLD_ASSIGN_OR_RETURN(const auto entry, Lookup(name, now));
  return Found{entry->second.array, InfoOf(*entry, now)};
}

ArrayStore::Page ArrayStore::List(std::string_view prefix, std::string_view after, size_t limit) {
  Expire();
  const std::lock_guard lock(mutex_);
  const Moment now = options_.now();
  Page page;
  for (auto entry = after < prefix ? entries_.lower_bound(prefix) : entries_.upper_bound(after);
       entry != entries_.end() && entry->first.starts_with(prefix); ++entry) {
    if (entry->second.expiry <= now) continue;
    page.more = page.arrays.size() == limit;
    if (page.more) break;
    page.arrays.push_back(InfoOf(*entry, now));
  }
  return page;
}

absl::Status ArrayStore::Delete(std::string_view name) {
  Entries::node_type deleted;
  const std::lock_guard lock(mutex_);
  WARPFOLD_ASSIGN_OR_RETURN(const auto entry, Lookup(name, options_.now()));
  deleted = entries_.extract(entry);
  return absl::OkStatus();
}

void ArrayStore::Expire() {
  std::vector<Array> expired;
  const std::lock_guard lock(mutex_);
  const Moment now = options_.now();
  if (now < next_expiry_) return;
  next_expiry_ = Moment::max();
  for (auto entry = entries_.begin(); entry != entries_.end();) {
    if (entry->second.expiry <= now) {
      expired.push_back(std::move(entry->second.array));
      entry = entries_.erase(entry);
    } else {
      next_expiry_ = std::min(next_expiry_, (entry++)->second.expiry);
    }
  }
}

int64_t ArrayStore::size() const {
  const std::lock_guard lock(mutex_);
  return std::ssize(entries_);
}

}  // namespace warpfold::engine
