// An array that loses its name is held until the lock is released, since freeing it may wait.

#include "server/engine/store/array_store.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/strings/ascii.h"
#include "kernels/backend/growth.h"
#include "kernels/types/status_macros.h"

namespace warpfold::engine {
namespace {

Moment ExpiryAfter(Moment now, double ttl_seconds) {
  return ttl_seconds > 0 ? now + Moment::duration(ttl_seconds) : Moment::max();
}

ArrayInfo InfoOf(std::string_view name, const ResidentArray& array, double ttl_seconds) {
  return {.name = std::string(name),
          .dtype = array.dtype(),
          .shape = array.shape(),
          .bytes = array.bytes(),
          .sorted_bytes = array.sorted_bytes(),
          .ttl_seconds = ttl_seconds,
          .nulls = array.nulls()};
}

TableInfo InfoOf(std::string_view name, const ResidentTable& table, double ttl_seconds,
                 bool with_columns) {
  TableInfo info = {.name = std::string(name),
                    .rows = table.rows,
                    .column_count = std::ssize(table.columns),
                    .bytes = table.bytes,
                    .ttl_seconds = ttl_seconds};
  if (!with_columns) return info;
  for (const TableColumn& column : table.columns) {
    info.columns.push_back({column.name, column.type.Text(), column.array->nulls()});
  }
  return info;
}

}  // namespace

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
  const int64_t bytes = BytesOf(dtype, shape);
  WARPFOLD_ASSIGN_OR_RETURN(std::shared_ptr<Allocation> values, AllocateBytes(bytes, bytes));
  return std::make_shared<ResidentArray>(dtype, shape, quota_, std::move(values));
}

absl::StatusOr<std::shared_ptr<Allocation>> ArrayStore::AllocateBytes(int64_t needed,
                                                                      int64_t wanted) {
  Expire();
  core::MemoryBudget::Lease lease(quota_);
  const auto resize = [&](int64_t bytes) { return lease.Resize(bytes); };
  if (!core::LeaseCapacity(needed, wanted, resize).ok()) return Full(needed);
  WARPFOLD_ASSIGN_OR_RETURN(std::unique_ptr<core::Buffer> buffer, backend_.Allocate(lease.bytes()));
  return std::make_shared<Allocation>(Allocation{std::move(lease), std::move(buffer)});
}

absl::StatusOr<std::vector<ArrayInfo>> ArrayStore::Publish(const StoreAs& as,
                                                           std::span<const Array> arrays) {
  Expire();
  std::vector<Entry> replaced;
  const std::lock_guard lock(mutex_);
  WARPFOLD_RETURN_IF_ERROR(CheckCount(as.names));
  const Moment now = options_.now();
  const Moment expiry = ExpiryAfter(now, as.ttl_seconds);
  next_expiry_ = std::min(next_expiry_, expiry);
  std::vector<ArrayInfo> infos;
  for (size_t i = 0; i < arrays.size(); ++i) {
    replaced.push_back(
        std::exchange(entries_[as.names[i]], {.array = arrays[i], .expiry = expiry}));
    infos.push_back(InfoOf(as.names[i], *arrays[i], as.ttl_seconds));
  }
  return infos;
}

absl::StatusOr<TableInfo> ArrayStore::PublishTable(const std::string& name, Table table,
                                                   double ttl_seconds,
                                                   std::optional<const ResidentTable*> follows) {
  Expire();
  Entry replaced;
  const std::lock_guard lock(mutex_);
  WARPFOLD_RETURN_IF_ERROR(CheckCount({&name, 1}));
  const Moment now = options_.now();
  Moment expiry = ExpiryAfter(now, ttl_seconds);
  if (follows) {
    const Entry* const old = Lookup(name, now);
    if (old == nullptr ? *follows != nullptr
                       : old->table == nullptr || old->table.get() != *follows) {
      return absl::AbortedError("the table has changed");
    }
    if (old != nullptr && ttl_seconds == 0) expiry = old->expiry;
  }
  next_expiry_ = std::min(next_expiry_, expiry);
  Entry& entry = entries_[name];
  replaced = std::exchange(entry, {.table = std::move(table), .expiry = expiry});
  return InfoOf(name, *entry.table, ttl_seconds > 0 ? ttl_seconds : entry.SecondsLeft(now), true);
}

const ArrayStore::Entry* ArrayStore::Lookup(std::string_view name, Moment now) const {
  const auto found = entries_.find(name);
  return found != entries_.end() && found->second.expiry > now ? &found->second : nullptr;
}

absl::Status ArrayStore::Missing(std::string_view what, std::string_view name) const {
  WARPFOLD_RETURN_IF_ERROR(CheckName(name, what == "table" ? "a table's name" : "an array's name"));
  return absl::NotFoundError(
      fmt::format("there is no {} '{}' on the server instance {}", what, name, instance_));
}

absl::StatusOr<std::pair<ArrayStore::Array, const ArrayStore::Entry*>> ArrayStore::LookupArray(
    std::string_view name, Moment now) const {
  if (const Entry* const entry = Lookup(name, now)) {
    if (entry->array != nullptr) return std::pair(entry->array, entry);
    return absl::InvalidArgumentError(fmt::format(
        "'{0}' is a table, not an array. Query it, or name one of its columns, as in '{0}/{1}'",
        name, entry->table->columns[0].name));
  }
  for (size_t slash = name.find('/'); slash <= kMaxNameLength; slash = name.find('/', slash + 1)) {
    const Entry* const entry = Lookup(name.substr(0, slash), now);
    if (entry == nullptr || entry->table == nullptr) continue;
    const std::vector<TableColumn>& columns = entry->table->columns;
    const auto column = std::ranges::find(columns, name.substr(slash + 1), &Field::name);
    if (column == columns.end()) continue;
    if (column->type.kind == ColumnType::Kind::kNumber) return std::pair(column->array, entry);
    return absl::InvalidArgumentError(fmt::format(
        "the column '{}' is {}, but only numbers and booleans serve as arrays. Query the table",
        name, column->type.Text()));
  }
  return Missing("resident array", name);
}

absl::StatusOr<std::vector<ArrayStore::Array>> ArrayStore::Find(
    std::span<const std::string_view> names) const {
  std::vector<Array> arrays;
  if (names.empty()) return arrays;
  const std::lock_guard lock(mutex_);
  const Moment now = options_.now();
  for (const std::string_view name : names) {
    WARPFOLD_ASSIGN_OR_RETURN(auto found, LookupArray(name, now));
    arrays.push_back(std::move(found.first));
  }
  return arrays;
}

absl::StatusOr<ArrayStore::Found> ArrayStore::Describe(std::string_view name) const {
  const std::lock_guard lock(mutex_);
  const Moment now = options_.now();
  WARPFOLD_ASSIGN_OR_RETURN(const auto found, LookupArray(name, now));
  return Found{found.first, InfoOf(name, *found.first, found.second->SecondsLeft(now))};
}

absl::StatusOr<ArrayStore::FoundTable> ArrayStore::FindTable(std::string_view name) const {
  const std::lock_guard lock(mutex_);
  const Moment now = options_.now();
  const Entry* const entry = Lookup(name, now);
  if (entry == nullptr) return Missing("table", name);
  if (entry->table == nullptr) {
    return absl::InvalidArgumentError(fmt::format("'{}' is an array, not a table", name));
  }
  return FoundTable{entry->table, InfoOf(name, *entry->table, entry->SecondsLeft(now), true)};
}

ArrayStore::Page ArrayStore::List(std::string_view prefix, std::string_view after, size_t limit) {
  Expire();
  const std::lock_guard lock(mutex_);
  const Moment now = options_.now();
  Page page;
  for (auto next = after < prefix ? entries_.lower_bound(prefix) : entries_.upper_bound(after);
       next != entries_.end() && next->first.starts_with(prefix); ++next) {
    const auto& [name, entry] = *next;
    if (entry.expiry <= now) continue;
    page.more = page.arrays.size() + page.tables.size() == limit;
    if (page.more) break;
    if (entry.array != nullptr) {
      page.arrays.push_back(InfoOf(name, *entry.array, entry.SecondsLeft(now)));
    } else {
      page.tables.push_back(InfoOf(name, *entry.table, entry.SecondsLeft(now), false));
    }
    page.last = name;
  }
  return page;
}

absl::Status ArrayStore::Delete(std::string_view name) {
  Entries::node_type deleted;
  const std::lock_guard lock(mutex_);
  if (Lookup(name, options_.now()) == nullptr) return Missing("resident array", name);
  deleted = entries_.extract(entries_.find(name));
  return absl::OkStatus();
}

void ArrayStore::Expire() {
  std::vector<Entry> expired;
  const std::lock_guard lock(mutex_);
  const Moment now = options_.now();
  if (now < next_expiry_) return;
  next_expiry_ = Moment::max();
  for (auto entry = entries_.begin(); entry != entries_.end();) {
    if (entry->second.expiry <= now) {
      expired.push_back(std::move(entry->second));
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
