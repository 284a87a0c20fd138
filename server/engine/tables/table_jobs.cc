#include "server/engine/tables/table_jobs.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "kernels/backend/transfer.h"
#include "kernels/types/status_macros.h"
#include "server/engine/calls/serial_job.h"
#include "server/engine/tables/arrow_input.h"
#include "server/engine/tables/literals.h"
#include "server/engine/tables/query_run.h"

namespace warpfold::engine {
namespace {

constexpr size_t kMaxAppendIdLength = 64;

class PutTableJob final : public SerialJob {
 public:
  PutTableJob(Engine& engine, PutTableRequest request)
      : SerialJob(engine), request_(std::move(request)), builder_(engine, request_) {}

  // The checks that need no worker.
  absl::Status Admit() {
    WARPFOLD_RETURN_IF_ERROR(CheckName(request_.name, "a table's name"));
    WARPFOLD_RETURN_IF_ERROR(CheckNamesAndTtl({{}, request_.ttl_seconds}));
    WARPFOLD_RETURN_IF_ERROR(engine().store().CheckWritable({&request_.name, 1}));
    if (request_.append_id.empty()) return absl::OkStatus();
    if (!request_.append) return absl::InvalidArgumentError("`append_id` needs `append`");
    WARPFOLD_RETURN_IF_ERROR(CheckName(request_.append_id, "an append's id", kMaxAppendIdLength));
    return Then([this](core::Worker& /*worker*/) {
      done_before_ = builder_.FindRepeat();
      return absl::OkStatus();
    });
  }

  Holdings holdings() const override {
    return {.memory = SerialJob::holdings().memory, .store = builder_.draft_bytes()};
  }

 private:
  // A few bytes may inflate to many rows, and an append may move the table's columns.
  bool Small() const override { return false; }

  absl::Status Take(core::Worker& worker, const ChunkMessage& chunk) override {
    if (done_before_) return absl::OkStatus();
    if (request_.parquet_path.empty()) return stream_->Take(worker, chunk.a);
    return absl::InvalidArgumentError("the stream has data, but its header names a Parquet file");
  }

  absl::Status Finish(core::Worker& worker) override {
    if (done_before_) return absl::OkStatus();
    if (request_.parquet_path.empty()) {
      WARPFOLD_RETURN_IF_ERROR(stream_->CheckEnded());
      return Seal(worker);
    }
    WARPFOLD_ASSIGN_OR_RETURN(file_, engine().data_roots().Open(request_.parquet_path));
    WARPFOLD_ASSIGN_OR_RETURN(parquet_, ParquetFile::Open(budget(), *file_, builder_, worker));
    const auto load = [this](core::Worker& on, int64_t part, int64_t count) {
      return count > 0 ? parquet_->Load(on, part, cancelled()) : absl::OkStatus();
    };
    return ForEachSlice(worker, parquet_->parts(), 1, load,
                        [this](core::Worker& on) { return Seal(on); });
  }

  absl::Status Seal(core::Worker& worker) {
    constexpr int64_t kValuesInTask = 1 << 22;
    stream_.reset();
    const auto seal = [this](core::Worker& on, int64_t first, int64_t count) {
      for (int64_t i = first; i < first + count; ++i)
        WARPFOLD_RETURN_IF_ERROR(builder_.Seal(on, i));
      return absl::OkStatus();
    };
    return ForEachSlice(worker, std::ssize(builder_.columns()),
                        core::CeilDiv(kValuesInTask, builder_.rows() + 1), seal, Nothing);
  }

  absl::StatusOr<Reply> Read(core::Worker& worker, int64_t /*bytes*/) override {
    if (done_before_) return Reply{.tables = {*done_before_}};
    Reply reply;
    WARPFOLD_ASSIGN_OR_RETURN(reply.tables.emplace_back(), builder_.Publish(worker));
    return reply;
  }

  absl::Status CheckFiles() const override { return file_ ? file_->status() : absl::OkStatus(); }

  const PutTableRequest request_;
  TableBuilder builder_;
  std::unique_ptr<ArrowStream> stream_ = ArrowStream::Create(budget(), builder_);
  std::optional<TableInfo> done_before_;  // If so, its rows need no room.
  std::unique_ptr<File> file_;
  std::unique_ptr<ParquetFile> parquet_;
};

// How many rows from `first` on make about `bytes`, where each value takes `extra` more than it has
// in Arrow. That is at least one, if any is left.
int64_t RowsIn(int64_t bytes, const HostTable& table, int64_t first, int64_t extra) {
  int64_t row_bytes = 0;
  std::vector<const HostColumn*> texts;
  for (const HostColumn& column : table.columns) {
    row_bytes += column.values_in_row() * (column.value_bytes() + extra);
    if (!column.strings.empty()) texts.push_back(&column);
  }
  const int64_t most = std::min(table.rows - first, bytes / (row_bytes + 1) + 1);
  if (texts.empty()) return most;
  int64_t count = 0;
  for (; count < most && bytes > 0; ++count) {
    bytes -= row_bytes;
    for (const HostColumn* const column : texts)
      bytes -= std::ssize(column->strings[first + count]);
  }
  return count;
}

// Cuts an Arrow stream into pieces. One is a whole batch, unless a single row is huge.
class ArrowPieces {
 public:
  // Whether Next() would read the table.
  bool hungry() const { return sent_ == pending_.size(); }

  // Takes rows of `table` from `row` on, and advances that. The stream ends with the `last` table.
  absl::StatusOr<Reply> Next(const HostTable& table, int64_t& row, bool last, int64_t bytes) {
    if (hungry()) {
      const int64_t count = RowsIn(bytes, table, row, 0);
      ended_ = last && row + count == table.rows;
      WARPFOLD_ASSIGN_OR_RETURN(pending_, writer_->Write(table, row, count, ended_));
      row += count;
      sent_ = 0;
    }
    Reply piece;
    if (sent_ == 0 && std::ssize(pending_) <= 3 * bytes) {
      piece.bytes = std::exchange(pending_, {});
    } else {
      piece.bytes = pending_.substr(sent_, bytes);
      sent_ += piece.bytes.size();
    }
    piece.last = ended_ && hungry();
    return piece;
  }

 private:
  const std::unique_ptr<ArrowWriter> writer_ = ArrowWriter::Create();
  std::string pending_;
  size_t sent_ = 0;
  bool ended_ = false;
};

Reply PlainPiece(const HostTable& table, int64_t& row, int64_t bytes) {
  constexpr int64_t kTextBytes = 48;  // The most that a decimal or a timestamp takes.
  const int64_t count = RowsIn(bytes, table, row, kTextBytes);
  Reply piece;
  for (const HostColumn& column : table.columns) {
    PlainColumn& plain = piece.columns.emplace_back(PlainColumn{column.name, column.list});
    const int64_t each = column.values_in_row();
    for (int64_t i = row * each; i < (row + count) * each; ++i) {
      plain.values.push_back(LiteralAt(column, i));
    }
  }
  row += count;
  piece.last = row == table.rows;
  return piece;
}

class GetTableJob final : public SerialJob {
 public:
  GetTableJob(Engine& engine, ArrayStore::FoundTable found, bool info_only)
      : SerialJob(engine), found_(std::move(found)), info_only_(info_only) {
    for (const TableColumn& column : found_.table->columns) part_.columns.push_back({column});
  }

 private:
  bool Small() const override {
    return info_only_ || found_.table->bytes <= SliceSizes::kSmallCost;
  }

  absl::StatusOr<Reply> Read(core::Worker& worker, int64_t bytes) override {
    if (!std::exchange(described_, true)) return Reply{.tables = {found_.info}, .last = info_only_};
    if (row_ == part_.rows && pieces_.hungry()) WARPFOLD_RETURN_IF_ERROR(Fetch(worker, bytes));
    return pieces_.Next(part_, row_, fetched_ == found_.table->rows, bytes);
  }

  absl::Status Fetch(core::Worker& worker, int64_t bytes) {
    part_.rows = std::min(found_.table->rows - fetched_,
                          core::CeilDiv<int64_t>(bytes, std::ssize(part_.columns) * 8));
    for (size_t i = 0; i < part_.columns.size(); ++i) {
      const TableColumn& from = found_.table->columns[i];
      HostColumn& to = part_.columns[i];
      const std::span<std::byte> values = to.Make(part_.rows);
      WARPFOLD_RETURN_IF_ERROR(
          core::CopyToHost(worker, values, from.array->data() + fetched_ * to.value_bytes()));
      to.verdicts.resize(from.array->nulls() > 0 ? part_.rows : 0);
      WARPFOLD_RETURN_IF_ERROR(core::CopyToHost(
          worker, std::as_writable_bytes(std::span(to.verdicts)), from.array->valid() + fetched_));
      if (from.dictionary != nullptr) to.strings = from.dictionary->Look(values);
    }
    fetched_ += part_.rows;
    row_ = 0;
    return absl::OkStatus();
  }

  const ArrayStore::FoundTable found_;
  const bool info_only_;
  bool described_ = false;
  HostTable part_;
  int64_t fetched_ = 0;
  int64_t row_ = 0;  // In the part.
  ArrowPieces pieces_;
};

// A bound on what a query costs, as SliceSizes counts it. Each row may be a group.
double CostOf(const QueryRequest& request, int64_t rows) {
  constexpr double kValueBytes = sizeof(double);
  const bool grouped = !request.by.empty();
  double row = kValueBytes * static_cast<double>(std::ssize(request.where) +
                                                 std::ssize(request.by) * SliceSizes::kOrderCost);
  double values = 0;
  for (const Aggregate& aggregate : request.aggregates) {
    const core::OrderOptions& order = aggregate.order;
    const bool state = core::Info(aggregate.op).method == core::Method::kState;
    row += state ? kValueBytes : kValueBytes * SliceSizes::kOrderCost;
    values += state ? 1 : static_cast<double>(std::max({std::ssize(order.q), order.k, order.bins}));
  }
  const auto all = static_cast<double>(rows);
  return all * row + (grouped ? all : 1) * values * SliceSizes::kValueCost;
}

class QueryJob final : public SerialJob {
 public:
  QueryJob(Engine& engine, std::shared_ptr<const ResidentTable> table, QueryRequest request)
      : SerialJob(engine),
        table_(std::move(table)),
        request_(std::move(request)),
        pace_(engine.slices().PaceOf(CostOf(request_, table_->rows))),
        run_(engine, budget(), *table_, request_, [this] { return cancelled()(); }) {}

 private:
  bool Small() const override { return pace_ == Pace::kQuick; }

  absl::Status Finish(core::Worker& worker) override {
    return AtPace(worker, pace_, [this](core::Worker& on) {
      WARPFOLD_RETURN_IF_ERROR(run_.Start(on));
      return Continue();
    });
  }

  // Other calls have their turn between two steps.
  absl::Status Continue() {
    if (run_.done()) return absl::OkStatus();
    return Then(pace_, [this](core::Worker& worker) {
      WARPFOLD_RETURN_IF_ERROR(run_.Step(worker));
      return Continue();
    });
  }

  absl::StatusOr<Reply> Read(core::Worker& /*worker*/, int64_t bytes) override {
    if (request_.plain) return PlainPiece(run_.result(), row_, bytes);
    return pieces_.Next(run_.result(), row_, true, bytes);
  }

  const std::shared_ptr<const ResidentTable> table_;
  const QueryRequest request_;
  const Pace pace_;
  QueryRun run_;
  int64_t row_ = 0;
  ArrowPieces pieces_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Job>> NewPutTableJob(Engine& engine, PutTableRequest request) {
  return Admitted(std::make_unique<PutTableJob>(engine, std::move(request)));
}

absl::StatusOr<std::unique_ptr<Job>> NewGetTableJob(Engine& engine, std::string_view name,
                                                    bool info_only) {
  WARPFOLD_ASSIGN_OR_RETURN(ArrayStore::FoundTable found, engine.store().FindTable(name));
  return std::make_unique<GetTableJob>(engine, std::move(found), info_only);
}

absl::StatusOr<std::unique_ptr<Job>> NewQueryJob(Engine& engine, QueryRequest request) {
  WARPFOLD_ASSIGN_OR_RETURN(ArrayStore::FoundTable found, engine.store().FindTable(request.table));
  return std::make_unique<QueryJob>(engine, std::move(found.table), std::move(request));
}

}  // namespace warpfold::engine
