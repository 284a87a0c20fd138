#include "server/engine/calls/array_jobs.h"

#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <utility>
#include <vector>

#include "kernels/backend/transfer.h"
#include "kernels/types/prefixed.h"
#include "kernels/types/status_macros.h"
#include "server/engine/calls/serial_job.h"
#include "server/engine/inputs/inputs.h"
#include "server/engine/inputs/shape.h"

namespace warpfold::engine {
namespace {

constexpr std::string_view kArray = "the array";
constexpr size_t kMaxUploadIdLength = 64;

absl::Status CheckWithin(int64_t reached, int64_t bytes) {
  if (reached <= bytes) return absl::OkStatus();
  return absl::InvalidArgumentError(fmt::format(
      "the stream runs long: it has reached byte {}, but the array has {}", reached, bytes));
}

// Bytes that wait on the device until the length of their array is known.
struct Block {
  std::unique_ptr<core::Buffer> buffer;
  int64_t bytes = 0;
  int64_t room = 0;  // After them, in the buffer.
};

// A whole array in one call. One whose length is open waits in blocks of the requests' memory until
// its end, so that it takes no more of the quota than its size. Another takes its room when its
// first bytes come.
class PutJob final : public SerialJob {
 public:
  PutJob(Engine& engine, PutRequest request)
      : SerialJob(engine),
        request_(std::move(request)),
        as_{{request_.name}, request_.ttl_seconds},
        lease_(budget()) {}

  // The checks that need no worker.
  absl::Status Admit() {
    WARPFOLD_RETURN_IF_ERROR(CheckNamesAndTtl(as_));
    WARPFOLD_RETURN_IF_ERROR(engine().store().CheckWritable(as_.names));
    return Then([this](core::Worker& worker) { return OpenArray(worker); });
  }

  Holdings holdings() const override {
    return {.memory = lease_.bytes(), .store = array_ != nullptr ? array_->bytes() : 0};
  }

 private:
  bool Small() const override {
    return request_.array.source != Source::kFile &&
           std::max(received(), KnownBytes()) <= SliceSizes::kSmallCost;
  }

  int64_t KnownBytes() const {
    return input_.shape.open() ? 0 : input_.shape.size() * input_.width();
  }

  absl::Status OpenArray(core::Worker& worker) {
    WARPFOLD_ASSIGN_OR_RETURN(input_,
                              Open(engine(), kArray, request_.array, request_.limits.max_rank));
    WARPFOLD_RETURN_IF_ERROR(engine().store().CheckRoom(as_.names, KnownBytes()));
    if (input_.streamed) return absl::OkStatus();
    return AtPace(worker, Small() ? Pace::kQuick : Pace::kSlow,
                  [this](core::Worker& on) { return CopyValues(on); });
  }

  absl::Status CopyValues(core::Worker& worker) {
    WARPFOLD_RETURN_IF_ERROR(Allocate());
    return Copy(worker, Place(array_->bytes()), input_.data, array_->bytes(),
                [this](core::Worker& on) { return CopyValidity(on); });
  }

  // That of a resident source.
  absl::Status CopyValidity(core::Worker& worker) {
    nulls_ = input_.nulls();
    if (nulls_ == 0) return absl::OkStatus();
    WARPFOLD_ASSIGN_OR_RETURN(std::byte* const to, PlaceValidity(array_->elements()));
    return Copy(worker, to, input_.array->valid(), array_->elements(), Nothing);
  }

  absl::Status TakeValidity(core::Worker& worker, Payload part) {
    if (array_ == nullptr) {
      return absl::InvalidArgumentError("an array with nulls needs a shape that is not open");
    }
    if (part.size() > array_->elements() - marked_) return Mismarked(marked_ + part.size());
    const std::vector<std::byte> bytes = part.Copy();
    nulls_ += std::ranges::count(bytes, std::byte{0});
    WARPFOLD_ASSIGN_OR_RETURN(std::byte* const to, PlaceValidity(part.size()));
    return core::CopyToDevice(engine().device(), worker, to, bytes.data(), part.size());
  }

  absl::StatusOr<std::byte*> PlaceValidity(int64_t bytes) {
    if (const int64_t all = array_->elements(); validity_ == nullptr) {
      WARPFOLD_ASSIGN_OR_RETURN(validity_, engine().store().AllocateBytes(all, all));
    }
    return validity_->data() + std::exchange(marked_, marked_ + bytes);
  }

  absl::Status Mismarked(int64_t bytes) const {
    return absl::InvalidArgumentError(
        fmt::format("the validity has {} bytes, but must have one for each of the {} elements",
                    bytes, array_->elements()));
  }

  absl::Status Take(core::Worker& worker, const ChunkMessage& chunk) override {
    if (chunk.a.empty() && chunk.filter.empty()) return absl::OkStatus();
    if (array_ == nullptr && !input_.shape.open()) WARPFOLD_RETURN_IF_ERROR(Allocate());
    if (!chunk.filter.empty()) return TakeValidity(worker, chunk.filter);
    if (!input_.streamed) {
      return absl::InvalidArgumentError(
          "the stream has data, but the header does not mark the array as streamed");
    }
    value_bytes_ += chunk.a.size();
    if (array_ == nullptr) return Hold(worker, chunk.a);
    WARPFOLD_RETURN_IF_ERROR(CheckWithin(value_bytes_, array_->bytes()));
    return core::CopyToDevice(engine().device(), worker, Place(chunk.a.size()), chunk.a.data(),
                              chunk.a.size());
  }

  absl::Status Finish(core::Worker& worker) override {
    if (!input_.streamed) return absl::OkStatus();
    WARPFOLD_RETURN_IF_ERROR(input_.shape.Fill("the stream", input_.dtype, value_bytes_));
    if (array_ == nullptr) WARPFOLD_RETURN_IF_ERROR(Allocate());
    return MoveBlocks(worker);
  }

  absl::StatusOr<Reply> Read(core::Worker& worker, int64_t /*bytes*/) override {
    if (marked_ > 0 && marked_ < array_->elements()) return Mismarked(marked_);
    array_->SetValidity(std::move(validity_), nulls_);
    WARPFOLD_RETURN_IF_ERROR(array_->BlankNulls(worker));
    Reply reply;
    WARPFOLD_ASSIGN_OR_RETURN(reply.arrays, engine().store().Publish(as_, {&array_, 1}));
    return reply;
  }

  absl::Status CheckFiles() const override { return input_.CheckFile(); }

  absl::Status Allocate() {
    WARPFOLD_ASSIGN_OR_RETURN(array_, engine().store().Allocate(input_.dtype, input_.shape.dims()));
    return absl::OkStatus();
  }

  // Where in the array its next bytes go.
  std::byte* Place(int64_t bytes) {
    return array_->address() + std::exchange(placed_, placed_ + bytes);
  }

  absl::Status MoveBlocks(core::Worker& worker) {
    if (blocks_.empty()) return absl::OkStatus();
    const Block& block = blocks_.front();
    const auto next = [this](core::Worker& /*worker*/) {
      blocks_.pop_front();
      return Then([this](core::Worker& on) { return MoveBlocks(on); });
    };
    return Copy(worker, Place(block.bytes), core::Data::OnDevice(block.buffer->data()), block.bytes,
                next);
  }

  // Blocks grow with the array, so they are few however small the messages are.
  absl::Status Hold(core::Worker& worker, Payload data) {
    WARPFOLD_RETURN_IF_ERROR(engine().store().CheckRoom(as_.names, value_bytes_));
    while (!data.empty()) {
      if (blocks_.empty() || blocks_.back().room == 0) {
        WARPFOLD_RETURN_IF_ERROR(AddBlock(std::max(data.size(), value_bytes_ / 8)));
      }
      Block& block = blocks_.back();
      const int64_t bytes = std::min(block.room, data.size());
      WARPFOLD_RETURN_IF_ERROR(core::CopyToDevice(
          engine().device(), worker, block.buffer->data() + block.bytes, data.data(), bytes));
      block.bytes += bytes;
      block.room -= bytes;
      data = data.From(bytes);
    }
    return absl::OkStatus();
  }

  absl::Status AddBlock(int64_t bytes) {
    if (const absl::Status leased = lease_.Resize(lease_.bytes() + bytes); !leased.ok()) {
      return core::Prefixed("to hold an array until its length is known, ", leased);
    }
    WARPFOLD_ASSIGN_OR_RETURN(std::unique_ptr<core::Buffer> buffer,
                              engine().device().Allocate(bytes));
    blocks_.push_back({.buffer = std::move(buffer), .room = bytes});
    return absl::OkStatus();
  }

  const PutRequest request_;
  const StoreAs as_;
  OpenInput input_;
  core::MemoryBudget::Lease lease_;
  std::deque<Block> blocks_;
  ArrayStore::Array array_;  // Null until its size is known, and data has come.
  int64_t value_bytes_ = 0;
  int64_t placed_ = 0;
  std::shared_ptr<Allocation> validity_;
  int64_t marked_ = 0;  // The bytes of it that have come.
  int64_t nulls_ = 0;
};

// One call of a striped upload.
class StripeJob final : public SerialJob {
 public:
  StripeJob(Engine& engine, PutRequest request, Stripe stripe)
      : SerialJob(engine), request_(std::move(request)), stripe_(std::move(stripe)) {}

  // The checks that need no worker.
  absl::Status Admit() {
    WARPFOLD_RETURN_IF_ERROR(CheckNamesAndTtl({{request_.name}, request_.ttl_seconds}));
    WARPFOLD_RETURN_IF_ERROR(engine().store().CheckWritable({&request_.name, 1}));
    WARPFOLD_RETURN_IF_ERROR(CheckName(stripe_.upload, "an upload's id", kMaxUploadIdLength));
    if (request_.array.source != Source::kStreamed) {
      return absl::InvalidArgumentError("the array of a striped upload must be streamed");
    }
    WARPFOLD_ASSIGN_OR_RETURN(const OpenInput input,
                              Open(engine(), kArray, request_.array, request_.limits.max_rank));
    if (input.shape.open()) {
      return absl::InvalidArgumentError("a striped upload needs a shape that is not open");
    }
    const std::span<const int64_t> dims = input.shape.dims();
    spec_ = {.name = request_.name, .dtype = input.dtype, .shape = {dims.begin(), dims.end()}};
    bytes_ = BytesOf(input.dtype, dims);
    position_ = stripe_.offset;
    if (position_ >= 0 && position_ <= bytes_) {
      return Then([this](core::Worker& /*worker*/) { return Join(); });
    }
    return absl::InvalidArgumentError(
        fmt::format("the stripe's offset is {}, but the array has {} bytes", position_, bytes_));
  }

 private:
  bool Small() const override { return bytes_ <= SliceSizes::kSmallCost; }

  absl::Status Join() {
    WARPFOLD_ASSIGN_OR_RETURN(upload_, engine().uploads().Join(engine().store(), stripe_, spec_));
    return absl::OkStatus();
  }

  absl::Status Take(core::Worker& worker, const ChunkMessage& chunk) override {
    if (!chunk.filter.empty()) {
      return absl::InvalidArgumentError(
          "an array with nulls must be put in one call, not in stripes");
    }
    if (stripe_.kind != Stripe::Kind::kData && !chunk.a.empty()) {
      return absl::InvalidArgumentError("the commit or abort of an upload takes no data");
    }
    const int64_t offset = std::exchange(position_, position_ + chunk.a.size());
    WARPFOLD_RETURN_IF_ERROR(CheckWithin(position_, bytes_));
    return engine().uploads().Write(engine().store(), *upload_, worker, offset, chunk.a);
  }

  absl::StatusOr<Reply> Read(core::Worker& /*worker*/, int64_t /*bytes*/) override {
    Reply reply;
    if (stripe_.kind == Stripe::Kind::kCommit) {
      WARPFOLD_ASSIGN_OR_RETURN(reply.arrays, engine().uploads().Commit(engine().store(), *upload_,
                                                                        request_.ttl_seconds));
    } else if (stripe_.kind == Stripe::Kind::kAbort) {
      WARPFOLD_RETURN_IF_ERROR(engine().uploads().Abort(*upload_));
    }
    return reply;
  }

  const PutRequest request_;
  const Stripe stripe_;
  UploadSpec spec_;
  int64_t bytes_ = 0;
  int64_t position_ = 0;
  std::shared_ptr<Uploads::Upload> upload_;
};

class GetJob final : public SerialJob {
 public:
  GetJob(Engine& engine, ArrayStore::Found found, bool info_only)
      : SerialJob(engine), found_(std::move(found)), info_only_(info_only) {}

 private:
  bool Small() const override {
    return info_only_ || found_.array->bytes() <= SliceSizes::kSmallCost;
  }

  absl::StatusOr<Reply> Read(core::Worker& worker, int64_t bytes) override {
    const ResidentArray& array = *found_.array;
    const int64_t size = info_only_ ? 0 : array.bytes();
    const int64_t end = size + (size > 0 && array.nulls() > 0 ? array.elements() : 0);
    Reply piece;
    if (position_ == 0) piece.arrays = {found_.info};
    const bool values = position_ < size;  // The validity follows them.
    std::string& to = values ? piece.bytes : piece.valid;
    to.resize(std::min(bytes, (values ? size : end) - position_));
    WARPFOLD_RETURN_IF_ERROR(
        core::CopyToHost(worker, std::as_writable_bytes(std::span(to)),
                         values ? array.data() + position_ : array.valid() + (position_ - size)));
    position_ += std::ssize(to);
    piece.last = position_ == end;
    return piece;
  }

  const ArrayStore::Found found_;
  const bool info_only_;
  int64_t position_ = 0;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Job>> NewPutJob(Engine& engine, PutRequest request) {
  if (std::optional<Stripe> stripe = request.stripe) {
    return Admitted(std::make_unique<StripeJob>(engine, std::move(request), *std::move(stripe)));
  }
  return Admitted(std::make_unique<PutJob>(engine, std::move(request)));
}

absl::StatusOr<std::unique_ptr<Job>> NewGetJob(Engine& engine, std::string_view name,
                                               bool info_only) {
  WARPFOLD_ASSIGN_OR_RETURN(ArrayStore::Found found, engine.store().Describe(name));
  return std::make_unique<GetJob>(engine, std::move(found), info_only);
}

}  // namespace warpfold::engine
