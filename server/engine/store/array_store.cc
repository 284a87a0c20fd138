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

constexpr const char* kOverAccount = "warpfold/over-account";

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

core::MemoryBudget& ArrayStore::Contents::QuotaFor(const Rights& rights) {
  if (rights.account.empty()) return quota_;
  const std::lock_guard lock(mutex_);
  core::MemoryBudget& account = accounts_.try_emplace(rights.account, &quota_).first->second;
  account.set_limit(rights.quota_bytes > 0 ? std::min(rights.quota_bytes, quota_.limit())
                                           : quota_.limit());
  return account;
}

ArrayStore::ArrayStore(Contents& contents, Rights rights)
    : all_(contents), rights_(std::move(rights)), quota_(contents.QuotaFor(rights_)) {}

const StoreOptions& ArrayStore::options() const { return all_.options_; }

const std::string& ArrayStore::instance() const { return all_.instance_; }

int64_t ArrayStore::used_bytes() const {
  return rights_.prefix.empty() && rights_.quota_bytes == 0 ? all_.quota_.used() : quota_.used();
}

core::MemoryBudget& ArrayStore::whole_quota() { return all_.quota_; }

bool ArrayStore::IsOverAccount(const absl::Status& status) {
  return status.GetPayload(kOverAccount).has_value();
}

int64_t ArrayStore::Missing(const absl::Status& status) const {
  return all_.quota_.Missing(status);
}

std::mutex& ArrayStore::AppendLock(std::string_view name) {
  return all_.append_locks_[std::hash<std::string_view>()(name) % all_.append_locks_.size()];
}

absl::Status ArrayStore::CheckVisible(std::string_view name) const {
  if (name.starts_with(rights_.prefix)) return absl::OkStatus();
  WARPFOLD_RETURN_IF_ERROR(CheckName(name, "a name"));
  return absl::PermissionDeniedError(fmt::format(
      "the token may use only the names that start with '{}', and not '{}'", rights_.prefix, name));
}

absl::Status ArrayStore::CheckWritable(std::span<const std::string> names) const {
  if (rights_.read_only) {
    return absl::PermissionDeniedError(
        "the token may only read: it cannot store or delete anything");
  }
  for (const std::string& name : names) WARPFOLD_RETURN_IF_ERROR(CheckVisible(name));
  return absl::OkStatus();
}

absl::Status ArrayStore::CheckBytes(int64_t bytes) const {
  const auto fits = [bytes](const core::MemoryBudget& quota) {
    return bytes == 0 || bytes <= quota.limit() - quota.used();
  };
  return fits(quota_) && fits(all_.quota_) ? absl::OkStatus() : Full(bytes);
}

absl::Status ArrayStore::Full(int64_t bytes) const {
  const core::MemoryBudget& whole = all_.quota_;
  const bool own = quota_.limit() < whole.limit() && bytes > quota_.limit() - quota_.used();
  const core::MemoryBudget& quota = own ? quota_ : whole;
  absl::Status full = absl::ResourceExhaustedError(
      fmt::format("{} has no room for {} more bytes: {} of its {} are in use ({}). An array "
                  "that is being replaced counts until the new one is complete",
                  own ? "the token's quota" : "the store", bytes, quota.used(), quota.limit(),
                  own ? "quota-mib" : "--store-mib"));
  if (own) full.SetPayload(kOverAccount, {});
  if (bytes > quota.limit()) return full;
  return whole.MarkMissing(std::move(full), quota.used() - (quota.limit() - bytes));
}

absl::Status ArrayStore::CheckCount(std::span<const std::string> names) const {
  const int64_t added = std::ranges::count_if(
      names, [this](const std::string& name) { return !all_.entries_.contains(name); });
  if (std::ssize(all_.entries_) + added <= all_.options_.max_arrays)
    return all_.names_.CheckShare(rights_, added, "arrays and tables");
  return absl::ResourceExhaustedError(
      fmt::format("the store has no room for {} more array{}: it has {} of its limit of {} "
                  "(--max-arrays)",
                  added, added == 1 ? "" : "s", all_.entries_.size(), all_.options_.max_arrays));
}

ArrayStore::Entry ArrayStore::Replace(const std::string& name, Entry entry) {
  const auto [place, is_new] = all_.entries_.try_emplace(name);
  if (!is_new) all_.names_.GiveBack(place->second.account);
  entry.account = rights_.account;
  all_.names_.Take(entry.account);
  all_.next_expiry_ = std::min(all_.next_expiry_, entry.expiry);
  return std::exchange(place->second, std::move(entry));
}

ArrayStore::Entries::node_type ArrayStore::Extract(Entries::iterator entry) {
  all_.names_.GiveBack(entry->second.account);
  return all_.entries_.extract(entry);
}

absl::Status ArrayStore::CheckRoom(std::span<const std::string> names, int64_t bytes) {
  WARPFOLD_RETURN_IF_ERROR(CheckWritable(names));
  const auto check = [&] {
    WARPFOLD_RETURN_IF_ERROR(CheckBytes(bytes));
    const std::lock_guard lock(all_.mutex_);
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
  return std::make_shared<ResidentArray>(dtype, shape, all_.quota_, std::move(values));
}

absl::StatusOr<std::shared_ptr<Allocation>> ArrayStore::AllocateBytes(int64_t needed,
                                                                      int64_t wanted) {
  Expire();
  core::MemoryBudget::Lease lease(quota_);
  const auto resize = [&](int64_t bytes) { return lease.Resize(bytes); };
  if (!core::LeaseCapacity(needed, wanted, resize).ok()) return Full(needed);
  WARPFOLD_ASSIGN_OR_RETURN(std::unique_ptr<core::Buffer> buffer,
                            all_.backend_.Allocate(lease.bytes()));
  return std::make_shared<Allocation>(Allocation{std::move(lease), std::move(buffer)});
}

absl::StatusOr<std::vector<ArrayInfo>> ArrayStore::Publish(const StoreAs& as,
                                                           std::span<const Array> arrays) {
  WARPFOLD_RETURN_IF_ERROR(CheckWritable(as.names));
  Expire();
  std::vector<Entry> replaced;
  const std::lock_guard lock(all_.mutex_);
  WARPFOLD_RETURN_IF_ERROR(CheckCount(as.names));
  const Moment now = all_.options_.now();
  const Moment expiry = ExpiryAfter(now, as.ttl_seconds);
  std::vector<ArrayInfo> infos;
  for (size_t i = 0; i < arrays.size(); ++i) {
    replaced.push_back(Replace(as.names[i], {.array = arrays[i], .expiry = expiry}));
    infos.push_back(InfoOf(as.names[i], *arrays[i], as.ttl_seconds));
  }
  return infos;
}

absl::StatusOr<TableInfo> ArrayStore::PublishTable(const std::string& name, Table table,
                                                   double ttl_seconds,
                                                   std::optional<const ResidentTable*> follows) {
  WARPFOLD_RETURN_IF_ERROR(CheckWritable({&name, 1}));
  Expire();
  Entry replaced;
  const std::lock_guard lock(all_.mutex_);
  WARPFOLD_RETURN_IF_ERROR(CheckCount({&name, 1}));
  const Moment now = all_.options_.now();
  Moment expiry = ExpiryAfter(now, ttl_seconds);
  if (follows) {
    const Entry* const old = Lookup(name, now);
    if (old == nullptr ? *follows != nullptr
                       : old->table == nullptr || old->table.get() != *follows) {
      return absl::AbortedError("the table has changed");
    }
    if (old != nullptr && ttl_seconds == 0) expiry = old->expiry;
  }
  replaced = Replace(name, {.table = std::move(table), .expiry = expiry});
  const Entry& entry = all_.entries_.at(name);
  return InfoOf(name, *entry.table, ttl_seconds > 0 ? ttl_seconds : entry.SecondsLeft(now), true);
}

const ArrayStore::Entry* ArrayStore::Lookup(std::string_view name, Moment now) const {
  const auto found = all_.entries_.find(name);
  return found != all_.entries_.end() && found->second.expiry > now ? &found->second : nullptr;
}

absl::Status ArrayStore::NotFound(std::string_view what, std::string_view name) const {
  WARPFOLD_RETURN_IF_ERROR(CheckName(name, what == "table" ? "a table's name" : "an array's name"));
  return absl::NotFoundError(
      fmt::format("there is no {} '{}' on the server instance {}", what, name, all_.instance_));
}

absl::StatusOr<std::pair<ArrayStore::Array, const ArrayStore::Entry*>> ArrayStore::LookupArray(
    std::string_view name, Moment now) const {
  WARPFOLD_RETURN_IF_ERROR(CheckVisible(name));
  if (const Entry* const entry = Lookup(name, now)) {
    if (entry->array != nullptr) return std::pair(entry->array, entry);
    return absl::InvalidArgumentError(fmt::format(
        "'{0}' is a table, not an array. Query it, or name one of its columns, as in '{0}/{1}'",
        name, entry->table->columns[0].name));
  }
  // The table's own name must have the prefix too.
  for (size_t slash = name.find('/', rights_.prefix.size()); slash <= kMaxNameLength;
       slash = name.find('/', slash + 1)) {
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
  return NotFound("resident array", name);
}

absl::StatusOr<std::vector<ArrayStore::Array>> ArrayStore::Find(
    std::span<const std::string_view> names) const {
  std::vector<Array> arrays;
  if (names.empty()) return arrays;
  const std::lock_guard lock(all_.mutex_);
  const Moment now = all_.options_.now();
  for (const std::string_view name : names) {
    WARPFOLD_ASSIGN_OR_RETURN(auto found, LookupArray(name, now));
    arrays.push_back(std::move(found.first));
  }
  return arrays;
}

absl::StatusOr<ArrayStore::Found> ArrayStore::Describe(std::string_view name) const {
  const std::lock_guard lock(all_.mutex_);
  const Moment now = all_.options_.now();
  WARPFOLD_ASSIGN_OR_RETURN(const auto found, LookupArray(name, now));
  return Found{found.first, InfoOf(name, *found.first, found.second->SecondsLeft(now))};
}

absl::StatusOr<ArrayStore::FoundTable> ArrayStore::FindTable(std::string_view name) const {
  WARPFOLD_RETURN_IF_ERROR(CheckVisible(name));
  const std::lock_guard lock(all_.mutex_);
  const Moment now = all_.options_.now();
  const Entry* const entry = Lookup(name, now);
  if (entry == nullptr) return NotFound("table", name);
  if (entry->table == nullptr) {
    return absl::InvalidArgumentError(fmt::format("'{}' is an array, not a table", name));
  }
  return FoundTable{entry->table, InfoOf(name, *entry->table, entry->SecondsLeft(now), true)};
}

ArrayStore::Page ArrayStore::List(std::string_view prefix, std::string_view after, size_t limit) {
  if (rights_.prefix.starts_with(prefix)) prefix = rights_.prefix;
  if (!prefix.starts_with(rights_.prefix)) return {};
  Expire();
  const std::lock_guard lock(all_.mutex_);
  const Moment now = all_.options_.now();
  Page page;
  for (auto next = after < prefix ? all_.entries_.lower_bound(prefix)
                                  : all_.entries_.upper_bound(after);
       next != all_.entries_.end() && next->first.starts_with(prefix); ++next) {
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
  WARPFOLD_RETURN_IF_ERROR(CheckWritable(std::array{std::string(name)}));
  Entries::node_type deleted;
  const std::lock_guard lock(all_.mutex_);
  if (Lookup(name, all_.options_.now()) == nullptr) return NotFound("resident array", name);
  deleted = Extract(all_.entries_.find(name));
  return absl::OkStatus();
}

void ArrayStore::Expire() {
  std::vector<Entries::node_type> expired;
  std::unique_lock lock(all_.mutex_);
  const Moment now = all_.options_.now();
  if (now < all_.next_expiry_) return;
  all_.next_expiry_ = Moment::max();
  for (auto entry = all_.entries_.begin(); entry != all_.entries_.end();) {
    if (entry->second.expiry <= now) {
      expired.push_back(Extract(entry++));
    } else {
      all_.next_expiry_ = std::min(all_.next_expiry_, (entry++)->second.expiry);
    }
  }
  lock.unlock();
  if (!all_.options_.on_expiry) return;
  for (const Entries::node_type& entry : expired) all_.options_.on_expiry(entry.key());
}

int64_t ArrayStore::size() const {
  const std::lock_guard lock(all_.mutex_);
  return std::ssize(all_.entries_);
}

}  // namespace warpfold::engine
