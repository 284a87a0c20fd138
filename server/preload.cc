// The command line's readers feed the jobs that serve a put, so a file gives what `warpfold put`
// would give.

#include "server/preload.h"

#include <fmt/core.h>

#include <array>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "client/formats/array_file.h"
#include "client/formats/io/source.h"
#include "client/formats/tables/arrow_stream.h"
#include "kernels/types/status_macros.h"
#include "server/engine/calls/array_jobs.h"
#include "server/engine/calls/driver.h"
#include "server/engine/tables/table_jobs.h"
#include "server/log.h"

namespace warpfold::server {
namespace {

// Takes a put through a driver, and reads its chunks on the calling thread.
class Feeder final : private engine::Driver::Caller {
 public:
  // `valid` may be null.
  Feeder(engine::Engine& engine, Source& values, Source* valid)
      : values_(values), valid_(valid), driver_(engine.scheduler(), *this) {}

  absl::StatusOr<engine::Reply> Run(absl::StatusOr<std::unique_ptr<engine::Job>> job,
                                    const std::function<bool()>& stop) {
    driver_.Start(std::move(job));
    while (const std::optional<int> slot = AwaitSlot()) {
      const absl::Status status = stop() ? absl::CancelledError("stopped") : Feed(*slot);
      if (!status.ok()) driver_.Fail(status);
    }
    return std::move(outcome_);
  }

 private:
  absl::Status Feed(int slot) {
    std::vector<std::byte>& buffer = buffers_[slot];
    buffer.resize(engine::kPieceBytes);
    WARPFOLD_ASSIGN_OR_RETURN(size_t size, formats::ReadFully(values_, buffer));
    const bool validity = size == 0 && valid_ != nullptr;
    if (validity) {
      WARPFOLD_ASSIGN_OR_RETURN(size, formats::ReadFully(*valid_, buffer));
    }
    engine::ChunkMessage chunk;
    (validity ? chunk.filter : chunk.a) = engine::Bytes(buffer).first(size);
    size > 0 ? driver_.Push(chunk) : driver_.End();
    return absl::OkStatus();
  }

  // None once the call is complete.
  std::optional<int> AwaitSlot() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return complete_ || slot_; });
    return complete_ ? std::nullopt : std::exchange(slot_, std::nullopt);
  }

  bool Cancelled() const override { return false; }
  bool SendsChunks() const override { return true; }

  void Read(int slot) override {
    const std::lock_guard lock(mutex_);
    slot_ = slot;
    changed_.notify_one();
  }

  void Complete(absl::StatusOr<engine::Reply> reply,
                const engine::Execution& /*execution*/) override {
    const std::lock_guard lock(mutex_);
    outcome_ = std::move(reply);
    complete_ = true;
    changed_.notify_one();
  }

  Source& values_;
  Source* const valid_;
  std::array<std::vector<std::byte>, engine::Driver::kWindow> buffers_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::optional<int> slot_;  // That waits to be filled.
  bool complete_ = false;
  absl::StatusOr<engine::Reply> outcome_;
  engine::Driver driver_;
};

absl::StatusOr<std::string> LoadTable(engine::Engine& engine, const std::string& name,
                                      const formats::ArrayFile& file,
                                      const std::function<bool()>& stop) {
  WARPFOLD_ASSIGN_OR_RETURN(const auto columns, formats::AllColumns(file));
  WARPFOLD_ASSIGN_OR_RETURN(const formats::ArrowStream stream, formats::ReadAsArrow(file, columns));
  for (const std::string& note : stream.notes) log::Write(log::Level::kWarn, note);
  WARPFOLD_ASSIGN_OR_RETURN(
      const engine::Reply reply,
      Feeder(engine, *stream.bytes, nullptr).Run(engine::NewPutTableJob(engine, {name}), stop));
  const engine::TableInfo& table = reply.tables.front();
  return fmt::format("a table with {} rows and {} columns", table.rows, table.column_count);
}

absl::StatusOr<std::string> LoadArray(engine::Engine& engine, const std::string& name,
                                      const formats::ArrayFile& file,
                                      const std::optional<std::string>& member,
                                      const std::function<bool()>& stop) {
  WARPFOLD_ASSIGN_OR_RETURN(const formats::StoredArray* const array, file.Find(member));
  WARPFOLD_RETURN_IF_ERROR(file.Load({&array, 1}));
  formats::Masked data;
  if (array->missing > 0 && array->dtype.ok()) {
    WARPFOLD_ASSIGN_OR_RETURN(data, file.ReadMasked(*array));
  } else {
    WARPFOLD_ASSIGN_OR_RETURN(data.values, file.Read(*array));
  }
  const engine::Input input = {.dtype = data.values->dtype(),
                               .shape = data.values->shape(),
                               .source = engine::Source::kStreamed};
  WARPFOLD_ASSIGN_OR_RETURN(const engine::Reply reply,
                            Feeder(engine, *data.values, data.present.get())
                                .Run(engine::NewPutJob(engine, {name, input}), stop));
  const engine::ArrayInfo& info = reply.arrays.front();
  return fmt::format("an array of {} with shape {}", core::Info(info.dtype).name,
                     core::ShapeText(info.shape));
}

}  // namespace

absl::StatusOr<std::string> Load(engine::Engine& engine, const Preload& preload,
                                 const std::function<bool()>& stop) {
  const formats::InputName input = formats::SplitInputName(preload.input);
  WARPFOLD_ASSIGN_OR_RETURN(const formats::ArrayFile file, formats::ArrayFile::Open(input.path));
  if (file.is_table() && !input.member) return LoadTable(engine, preload.name, file, stop);
  return LoadArray(engine, preload.name, file, input.member, stop);
}

}  // namespace warpfold::server
