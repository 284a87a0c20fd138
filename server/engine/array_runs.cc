#include "server/engine/array_runs.h"

#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <utility>
#include <vector>

#include "kernels/backend/transfer.h"
#include "kernels/types/status_macros.h"
#include "server/engine/inputs.h"
#include "server/engine/shape.h"

namespace warpfold::engine {
namespace {

constexpr std::string_view kArray = "the array";
constexpr size_t kMaxUploadIdLength = 64;

absl::Status CheckWithin(int64_t reached, int64_t bytes) {
  if (reached <= bytes) return absl::OkStatus();
  return absl::InvalidArgumentError(fmt::format(
      "the stream runs long: it has reached byte {}, but the array has {}", reached, bytes));
}

// Bytes that are yet to be copied into an array.
struct Block {
  core::Data data;
  int64_t bytes = 0;
  int64_t room = 0;                      // After them, in the buffer.
  std::unique_ptr<core::Buffer> buffer;  // Unless they are an input's.
};

// A whole array in one call. One whose length is open waits in blocks of the requests' memory until
// its end, so that it takes no more of the quota than its size.
class PutRun final : public Run {
 public:
  PutRun(Engine& engine, PutRequest request)
      : engine_(engine),
        request_(std::move(request)),
        as_{{request_.name}, request_.ttl_seconds},
        lease_(engine.budget()) {}

  absl::Status Admit() override { return CheckNamesAndTtl(as_); }

  bool busy() const override { return !opened_ || (array_ != nullptr && !blocks_.empty()); }

  absl::Status Continue(core::Worker& worker) override {
    if (!std::exchange(opened_, true)) return OpenArray();
    Block& block = blocks_.front();
    const int64_t bytes = std::min(block.bytes, engine_.slices().Bytes(block.data));
    WARPFOLD_RETURN_IF_ERROR(Append(worker, block.data, bytes));
    block.data = block.data + bytes;
    block.bytes -= bytes;
    if (block.bytes == 0) blocks_.pop_front();
    return input_.CheckFile();
  }

  absl::Status Add(core::Worker& worker, const Chunk& chunk) override {
    if (chunk.a.empty()) return absl::OkStatus();
    if (!input_.streamed) {
      return absl::InvalidArgumentError(
          "the stream has data, but the header does not mark the array as streamed");
    }
    received_ += chunk.a.size();
    if (array_ == nullptr) return Hold(worker, chunk.a);
    WARPFOLD_RETURN_IF_ERROR(CheckWithin(received_, array_->bytes()));
    return Append(worker, chunk.a.data(), chunk.a.size());
  }

  absl::Status End(core::Worker& /*worker*/) override {
    if (!input_.streamed) return absl::OkStatus();
    WARPFOLD_RETURN_IF_ERROR(input_.shape.Fill("the stream", input_.dtype, received_));
    return array_ == nullptr ? Allocate() : absl::OkStatus();
  }

  Outcome Read(core::Worker& /*worker*/, int64_t /*bytes*/) override {
    Reply reply;
    WARPFOLD_ASSIGN_OR_RETURN(reply.arrays, engine_.store().Publish(as_, {&array_, 1}));
    return reply;
  }

 private:
  absl::Status OpenArray() {
    WARPFOLD_ASSIGN_OR_RETURN(input_,
                              Open(engine_, kArray, request_.array, request_.limits.max_rank));
    WARPFOLD_RETURN_IF_ERROR(engine_.store().CheckRoom(as_.names, 0));
    if (input_.shape.open()) return absl::OkStatus();
    WARPFOLD_RETURN_IF_ERROR(Allocate());
    if (!input_.streamed) blocks_.push_back({.data = input_.data, .bytes = array_->bytes()});
    return absl::OkStatus();
  }

  absl::Status Allocate() {
    WARPFOLD_ASSIGN_OR_RETURN(array_, engine_.store().Allocate(input_.dtype, input_.shape.dims()));
    return absl::OkStatus();
  }

  absl::Status Append(core::Worker& worker, core::Data data, int64_t bytes) {
    std::byte* const to = array_->address() + std::exchange(copied_, copied_ + bytes);
    return core::CopyToDevice(engine_.device(), worker, to, data, bytes);
  }

  // Blocks grow with the array, so they are few however small the messages are.
  absl::Status Hold(core::Worker& worker, Payload data) {
    WARPFOLD_RETURN_IF_ERROR(engine_.store().CheckRoom(as_.names, received_));
    while (!data.empty()) {
      if (blocks_.empty() || blocks_.back().room == 0) {
        WARPFOLD_RETURN_IF_ERROR(AddBlock(std::max(data.size(), received_ / 8)));
      }
      Block& block = blocks_.back();
      const int64_t bytes = std::min(block.room, data.size());
      WARPFOLD_RETURN_IF_ERROR(core::CopyToDevice(
          engine_.device(), worker, block.buffer->data() + block.bytes, data.data(), bytes));
      block.bytes += bytes;
      block.room -= bytes;
      data = data.From(bytes);
    }
    return absl::OkStatus();
  }

  absl::Status AddBlock(int64_t bytes) {
    if (const absl::Status leased = lease_.Resize(lease_.bytes() + bytes); !leased.ok()) {
      return {leased.code(),
              "to hold an array until its length is known, " + std::string(leased.message())};
    }
    WARPFOLD_ASSIGN_OR_RETURN(std::unique_ptr<core::Buffer> buffer,
                              engine_.device().Allocate(bytes));
    const core::Data data = core::Data::OnDevice(buffer->data());
    blocks_.push_back({.data = data, .room = bytes, .buffer = std::move(buffer)});
    return absl::OkStatus();
  }

  Engine& engine_;
  const PutRequest request_;
  const StoreAs as_;
  bool opened_ = false;
  OpenInput input_;
  core::MemoryBudget::Lease lease_;
  std::deque<Block> blocks_;
  ArrayStore::Array array_;  // Null until its size is known.
  int64_t received_ = 0;
  int64_t copied_ = 0;
};

// One step of a striped upload.
class StripeRun final : public Run {
 public:
  StripeRun(Engine& engine, PutRequest request, Stripe stripe)
      : engine_(engine), request_(std::move(request)), stripe_(std::move(stripe)) {}

  absl::Status Admit() override {
    WARPFOLD_RETURN_IF_ERROR(CheckNamesAndTtl({{request_.name}, request_.ttl_seconds}));
    WARPFOLD_RETURN_IF_ERROR(CheckName(stripe_.upload, "an upload's id", kMaxUploadIdLength));
    if (request_.array.source != Source::kStreamed) {
      return absl::InvalidArgumentError("the array of a striped upload must be streamed");
    }
    WARPFOLD_ASSIGN_OR_RETURN(const OpenInput input,
                              Open(engine_, kArray, request_.array, request_.limits.max_rank));
    if (input.shape.open()) {
      return absl::InvalidArgumentError("a striped upload needs a shape that is not open");
    }
    const std::span<const int64_t> dims = input.shape.dims();
    spec_ = {.name = request_.name, .dtype = input.dtype, .shape = {dims.begin(), dims.end()}};
    bytes_ = BytesOf(input.dtype, dims);
    position_ = stripe_.offset;
    if (position_ >= 0 && position_ <= bytes_) return absl::OkStatus();
    return absl::InvalidArgumentError(
        fmt::format("the stripe's offset is {}, but the array has {} bytes", position_, bytes_));
  }

  bool busy() const override { return upload_ == nullptr; }

  absl::Status Continue(core::Worker& /*worker*/) override {
    WARPFOLD_ASSIGN_OR_RETURN(upload_, engine_.uploads().Join(stripe_, spec_));
    return absl::OkStatus();
  }

  absl::Status Add(core::Worker& worker, const Chunk& chunk) override {
    if (stripe_.kind != Stripe::Kind::kData && !chunk.a.empty()) {
      return absl::InvalidArgumentError("the commit or abort of an upload takes no data");
    }
    const int64_t offset = std::exchange(position_, position_ + chunk.a.size());
    WARPFOLD_RETURN_IF_ERROR(CheckWithin(position_, bytes_));
    return engine_.uploads().Write(*upload_, worker, offset, chunk.a);
  }

  Outcome Read(core::Worker& /*worker*/, int64_t /*bytes*/) override {
    Reply reply;
    if (stripe_.kind == Stripe::Kind::kCommit) {
      WARPFOLD_ASSIGN_OR_RETURN(reply.arrays,
                                engine_.uploads().Commit(*upload_, request_.ttl_seconds));
    } else if (stripe_.kind == Stripe::Kind::kAbort) {
      WARPFOLD_RETURN_IF_ERROR(engine_.uploads().Abort(*upload_));
    }
    return reply;
  }

 private:
  Engine& engine_;
  const PutRequest request_;
  const Stripe stripe_;
  UploadSpec spec_;
  int64_t bytes_ = 0;
  int64_t position_ = 0;
  std::shared_ptr<Uploads::Upload> upload_;
};

class GetRun final : public Run {
 public:
  GetRun(Engine& engine, std::string name, bool info_only)
      : engine_(engine), name_(std::move(name)), info_only_(info_only) {}

  bool takes_chunks() const override { return false; }

  absl::Status Admit() override {
    WARPFOLD_ASSIGN_OR_RETURN(found_, engine_.store().Describe(name_));
    return absl::OkStatus();
  }

  Outcome Read(core::Worker& worker, int64_t bytes) override {
    const int64_t size = info_only_ ? 0 : found_.array->bytes();
    Reply piece;
    if (position_ == 0) piece.arrays = {found_.info};
    piece.bytes.resize(std::min(bytes, size - position_));
    WARPFOLD_RETURN_IF_ERROR(core::CopyToHost(
        worker, std::as_writable_bytes(std::span(piece.bytes)), found_.array->data() + position_));
    position_ += std::ssize(piece.bytes);
    piece.last = position_ == size;
    return piece;
  }

 private:
  Engine& engine_;
  const std::string name_;
  const bool info_only_;
  ArrayStore::Found found_;
  int64_t position_ = 0;
};

}  // namespace

std::unique_ptr<Run> NewPutRun(Engine& engine, PutRequest request) {
  if (std::optional<Stripe> stripe = request.stripe) {
    return std::make_unique<StripeRun>(engine, std::move(request), *std::move(stripe));
  }
  return std::make_unique<PutRun>(engine, std::move(request));
}

std::unique_ptr<Run> NewGetRun(Engine& engine, std::string name, bool info_only) {
  return std::make_unique<GetRun>(engine, std::move(name), info_only);
}

}  // namespace warpfold::engine
