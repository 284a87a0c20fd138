// An append first builds a table of its own, so a slow or failed caller holds up no other. Its rows
// are then copied behind those of the latest version, where no reader of that version looks.

#include "server/engine/tables/builder.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "kernels/backend/passes/map_function.h"
#include "kernels/backend/transfer.h"
#include "kernels/table/rows.h"
#include "kernels/types/status_macros.h"
#include "server/engine/store/dictionary.h"

namespace warpfold::engine {
namespace {

constexpr size_t kRememberedAppends = 4096;

int64_t WidthOf(const Field& field) { return core::Info(field.type.dtype).bytes; }

absl::Status CheckRows(int64_t rows, int64_t more) {
  if (more <= table::kMaxRows - rows) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      fmt::format("the table would have more rows than the limit of {}", table::kMaxRows));
}

// For each column of `old`, the one of `added` that continues it.
absl::StatusOr<std::vector<const TableColumn*>> Match(const ResidentTable& old,
                                                      const ResidentTable& added) {
  absl::flat_hash_map<std::string_view, const TableColumn*> left;
  for (const TableColumn& column : added.columns) left[column.name] = &column;
  std::vector<const TableColumn*> matches;
  for (const TableColumn& column : old.columns) {
    const auto match = left.extract(column.name);
    if (match.empty()) {
      return absl::InvalidArgumentError(
          fmt::format("the appended rows lack the table's column '{}'", column.name));
    }
    if (match.mapped()->type != column.type) {
      return absl::InvalidArgumentError(
          fmt::format("column '{}' is {} in the table, but {} in the appended rows", column.name,
                      column.type.Text(), match.mapped()->type.Text()));
    }
    matches.push_back(match.mapped());
  }
  for (const TableColumn& column : added.columns) {
    if (!left.contains(column.name)) continue;
    return absl::InvalidArgumentError(
        fmt::format("the appended rows have the column '{}', which the table lacks", column.name));
  }
  return matches;
}

// The range of its codes lets a query pack its keys, and sort them by fewer bits.
absl::Status FindRange(core::Worker& worker, TableColumn& column) {
  const ResidentArray& array = *column.array;
  if (core::IsFloat(array.dtype()) || column.dictionary != nullptr) return absl::OkStatus();
  core::Query query = {.ops = {Op::kMin, Op::kMax}, .a = array.dtype()};
  if (array.nulls() > 0) query.where = core::Where{};
  WARPFOLD_ASSIGN_OR_RETURN(const core::Plan plan, core::MakePlan(query));
  core::State state(plan);
  const core::BatchItem item{
      .state = &state, .a = array.data(), .count = array.elements(), .filter = array.valid()};
  WARPFOLD_RETURN_IF_ERROR(worker.ReduceBatch({&item, 1}).status());
  WARPFOLD_ASSIGN_OR_RETURN(const std::vector<core::Result> ends, state.Finalize());
  if (!ends[0].valid) return absl::OkStatus();
  const bool is_signed = array.dtype() != DType::kBool && !core::IsUnsigned(array.dtype());
  const auto code = [&](uint64_t bits) {
    return is_signed ? core::CodeOfSigned(static_cast<int64_t>(bits)) : bits;
  };
  column.low = code(ends[0].bits);
  column.high = code(ends[1].bits);
  return absl::OkStatus();
}

std::shared_ptr<const ResidentTable> Finished(ResidentTable table) {
  table.bytes = 0;
  for (const TableColumn& column : table.columns) {
    table.bytes += column.array->allocated_bytes();
    if (column.dictionary != nullptr) table.bytes += column.dictionary->bytes();
  }
  return std::make_shared<const ResidentTable>(std::move(table));
}

}  // namespace

std::optional<TableInfo> TableBuilder::FindRepeat() const {
  const std::lock_guard lock(engine_.store().AppendLock(request_.name));
  const auto found = engine_.store().FindTable(request_.name);
  if (!found.ok() || std::ranges::count(*found->table->append_ids, request_.append_id) == 0) {
    return std::nullopt;
  }
  return found->info;
}

std::optional<ColumnType> TableBuilder::TypeInTable(std::string_view name) const {
  const auto found = engine_.store().FindTable(request_.name);
  if (!request_.append || !found.ok()) return std::nullopt;
  const auto column = std::ranges::find(found->table->columns, name, &Field::name);
  return column != found->table->columns.end() ? std::optional(column->type) : std::nullopt;
}

int64_t TableBuilder::draft_bytes() const {
  int64_t bytes = 0;
  for (size_t i = 0; i < drafts_.size(); ++i) {
    for (const auto& part : {drafts_[i].values, drafts_[i].valid})
      bytes += part ? part->bytes() : 0;
    if (const auto& dictionary = table_.columns[i].dictionary) bytes += dictionary->bytes();
  }
  return bytes;
}

absl::Status TableBuilder::Declare(std::vector<Field> fields) {
  for (Field& field : fields) {
    TableColumn& column = table_.columns.emplace_back(TableColumn{std::move(field)});
    if (column.type.kind == ColumnType::Kind::kString) {
      column.dictionary = std::make_shared<Dictionary>();
    }
    WARPFOLD_ASSIGN_OR_RETURN(drafts_.emplace_back().values, engine_.store().AllocateBytes(0, 0));
  }
  if (!request_.append) return absl::OkStatus();
  const auto old = engine_.store().FindTable(request_.name);
  if (absl::IsNotFound(old.status())) return absl::OkStatus();
  return old.ok() ? Match(*old->table, table_).status() : old.status();
}

absl::Status TableBuilder::Move(core::Worker& worker, std::shared_ptr<Allocation>& allocation,
                                int64_t used, int64_t needed, int64_t wanted) {
  // While a draft moves, the requests' memory counts its old place, so that the quota need not hold
  // it twice. An allocation that a version shares lives on after the move.
  core::MemoryBudget::Lease passing(engine_.budget());
  if (allocation.use_count() == 1 && passing.Resize(allocation->bytes()).ok()) {
    WARPFOLD_RETURN_IF_ERROR(allocation->lease.Resize(0));
  }
  WARPFOLD_ASSIGN_OR_RETURN(std::shared_ptr<Allocation> other,
                            engine_.store().AllocateBytes(needed, wanted));
  if (used > 0) WARPFOLD_RETURN_IF_ERROR(worker.Fetch(other->data(), allocation->data(), used));
  allocation = std::move(other);
  return absl::OkStatus();
}

// Growing by a quarter copies each byte five times at most, on average.
absl::Status TableBuilder::Grow(core::Worker& worker, std::shared_ptr<Allocation>& allocation,
                                int64_t used, int64_t needed) {
  if (allocation != nullptr && needed <= allocation->bytes()) return absl::OkStatus();
  return Move(worker, allocation, used, needed, used + used / 4);
}

absl::Status TableBuilder::Reserve(core::Worker& worker, int64_t count) {
  WARPFOLD_RETURN_IF_ERROR(CheckRows(table_.rows, count));
  const int64_t before = std::exchange(table_.rows, table_.rows + count);
  for (size_t i = 0; i < drafts_.size(); ++i) {
    Draft& draft = drafts_[i];
    const int64_t width = WidthOf(table_.columns[i]);
    WARPFOLD_RETURN_IF_ERROR(Grow(worker, draft.values, before * width, table_.rows * width));
    if (draft.valid == nullptr) continue;
    WARPFOLD_RETURN_IF_ERROR(Grow(worker, draft.valid, before, table_.rows));
    WARPFOLD_RETURN_IF_ERROR(draft.valid->MarkValid(worker, before, table_.rows));
  }
  return absl::OkStatus();
}

absl::Status TableBuilder::Write(core::Worker& worker, size_t column, int64_t first, Bytes values,
                                 std::span<const uint8_t> valid) {
  Draft& draft = drafts_[column];
  WARPFOLD_RETURN_IF_ERROR(core::CopyToDevice(
      engine_.device(), worker, draft.values->data() + first * WidthOf(table_.columns[column]),
      values.data(), std::ssize(values)));
  const int64_t nulls = std::ranges::count(valid, 0);
  if (nulls == 0) return absl::OkStatus();
  std::unique_lock lock(mutex_);
  if (draft.valid == nullptr) {
    WARPFOLD_RETURN_IF_ERROR(Grow(worker, draft.valid, 0, table_.rows));
    WARPFOLD_RETURN_IF_ERROR(draft.valid->MarkValid(worker, 0, table_.rows));
  }
  draft.nulls += nulls;
  lock.unlock();
  return core::CopyToDevice(engine_.device(), worker, draft.valid->data() + first,
                            std::as_bytes(valid).data(), std::ssize(valid));
}

absl::Status TableBuilder::Seal(core::Worker& worker, size_t column) {
  Draft draft = std::move(drafts_[column]);
  TableColumn& sealed = table_.columns[column];
  // A table that is never appended to should take no more than it needs, if there is room to move.
  if (const int64_t bytes = table_.rows * WidthOf(sealed);
      draft.values->bytes() > bytes + bytes / 64) {
    const absl::Status moved = Move(worker, draft.values, bytes, bytes, bytes);
    const bool stays = absl::IsResourceExhausted(moved) && draft.values->bytes() > 0;
    if (!stays) WARPFOLD_RETURN_IF_ERROR(moved);
  }
  sealed.array =
      std::make_shared<ResidentArray>(sealed.type.dtype, std::array{table_.rows},
                                      engine_.store().whole_quota(), std::move(draft.values));
  sealed.array->SetValidity(std::move(draft.valid), draft.nulls);
  WARPFOLD_RETURN_IF_ERROR(sealed.array->BlankNulls(worker));
  return FindRange(worker, sealed);
}

absl::StatusOr<TableInfo> TableBuilder::Publish(core::Worker& worker) {
  if (request_.append) return Append(worker);
  return engine_.store().PublishTable(request_.name, Finished(table_), request_.ttl_seconds);
}

absl::StatusOr<TableInfo> TableBuilder::Append(core::Worker& worker) {
  ArrayStore& store = engine_.store();
  const std::lock_guard lock(store.AppendLock(request_.name));
  // No other append can come between, but a put, a deletion or the time to live can.
  while (true) {
    const absl::StatusOr<ArrayStore::FoundTable> found = store.FindTable(request_.name);
    if (!found.ok() && !absl::IsNotFound(found.status())) return found.status();
    const ResidentTable* const old = found.ok() ? found->table.get() : nullptr;
    std::deque<std::string>& ids = *(old != nullptr ? *old : table_).append_ids;
    if (old != nullptr && std::ranges::count(ids, request_.append_id) > 0) return found->info;

    WARPFOLD_ASSIGN_OR_RETURN(ResidentTable joined, old != nullptr ? Join(worker, *old) : table_);
    absl::StatusOr<TableInfo> info =
        store.PublishTable(request_.name, Finished(std::move(joined)), request_.ttl_seconds, old);
    if (absl::IsAborted(info.status())) continue;
    if (info.ok() && !request_.append_id.empty()) ids.push_back(request_.append_id);
    if (ids.size() > kRememberedAppends) ids.pop_front();
    return info;
  }
}

absl::StatusOr<ResidentTable> TableBuilder::Join(core::Worker& worker, const ResidentTable& old) {
  WARPFOLD_ASSIGN_OR_RETURN(const std::vector<const TableColumn*> matches, Match(old, table_));
  WARPFOLD_RETURN_IF_ERROR(CheckRows(old.rows, table_.rows));
  ResidentTable joined = old;
  if (table_.rows == 0) return joined;
  joined.rows += table_.rows;
  for (size_t i = 0; i < matches.size(); ++i) {
    TableColumn& column = joined.columns[i];
    const ResidentArray& before = *old.columns[i].array;
    const ResidentArray& added = *matches[i]->array;
    std::shared_ptr<Allocation> values = before.values();
    WARPFOLD_RETURN_IF_ERROR(Grow(worker, values, before.bytes(), before.bytes() + added.bytes()));
    WARPFOLD_RETURN_IF_ERROR(
        worker.Fetch(values->data() + before.bytes(), added.data().address(), added.bytes()));

    std::shared_ptr<Allocation> valid = before.validity();
    if (before.nulls() + added.nulls() > 0) {
      const int64_t marked = before.nulls() > 0 ? old.rows : 0;
      WARPFOLD_RETURN_IF_ERROR(Grow(worker, valid, marked, joined.rows));
      WARPFOLD_RETURN_IF_ERROR(valid->MarkValid(worker, marked, joined.rows));
    }
    if (added.nulls() > 0) {
      WARPFOLD_RETURN_IF_ERROR(
          worker.Fetch(valid->data() + old.rows, added.valid().address(), table_.rows));
    }
    column.array =
        std::make_shared<ResidentArray>(column.type.dtype, std::array{joined.rows},
                                        engine_.store().whole_quota(), std::move(values));
    column.array->SetValidity(std::move(valid), before.nulls() + added.nulls());
    column.low = std::min(column.low, matches[i]->low);
    column.high = std::max(column.high, matches[i]->high);
  }
  WARPFOLD_RETURN_IF_ERROR(JoinDictionaries(worker, matches, joined));
  return joined;
}

// A dictionary never gives back what it takes. So this comes last, and first makes sure of the room
// for all new strings.
absl::Status TableBuilder::JoinDictionaries(core::Worker& worker,
                                            std::span<const TableColumn* const> added,
                                            ResidentTable& joined) {
  core::MemoryBudget::Lease room(quota());
  std::vector<int64_t> needs(added.size());
  for (size_t i = 0; i < added.size(); ++i) {
    if (added[i]->dictionary == nullptr) continue;
    WARPFOLD_ASSIGN_OR_RETURN(
        needs[i], joined.columns[i].dictionary->BytesFor(added[i]->dictionary->From(0)));
    if (room.Resize(room.bytes() + needs[i]).ok()) continue;
    return absl::ResourceExhaustedError(
        fmt::format("the store has no room for the new strings of column '{}' (--store-mib, or the "
                    "token's quota)",
                    added[i]->name));
  }
  for (size_t i = 0; i < added.size(); ++i) {
    if (added[i]->dictionary == nullptr) continue;
    WARPFOLD_RETURN_IF_ERROR(room.Resize(room.bytes() - needs[i]));
    WARPFOLD_RETURN_IF_ERROR(JoinStrings(worker, *added[i], joined.columns[i]));
  }
  return absl::OkStatus();
}

// Turns the indices of the added rows into those of the table's dictionary.
absl::Status TableBuilder::JoinStrings(core::Worker& worker, const TableColumn& added,
                                       TableColumn& joined) {
  const std::vector<std::string_view> strings = added.dictionary->From(0);
  std::vector<uint32_t> indices(strings.size());
  WARPFOLD_RETURN_IF_ERROR(joined.dictionary->Intern(quota(), strings, indices.data()));
  const table::Context context{engine_.device(), engine_.budget()};
  table::Scratch scratch(context);
  const int64_t old_rows = joined.array->elements() - table_.rows;
  core::Renumber renumber{.from = reinterpret_cast<const uint32_t*>(added.array->data().address()),
                          .kept = reinterpret_cast<const uint8_t*>(added.array->valid().address()),
                          .to = reinterpret_cast<uint32_t*>(joined.array->address()) + old_rows};
  WARPFOLD_ASSIGN_OR_RETURN(renumber.numbers, scratch.NewCopy(worker, indices));
  return worker.Then(worker.Map(renumber, table_.rows));
}

}  // namespace warpfold::engine
