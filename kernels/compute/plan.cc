// The calls of Plan and ChunkedRun.

#include <algorithm>
#include <utility>

#include "kernels/backend/passes/summable_words.h"
#include "kernels/compute/checked.h"
#include "kernels/compute/execution.h"
#include "kernels/plan/faults.h"
#include "kernels/types/float_mode.h"
#include "kernels/types/invalid.h"
#include "kernels/types/status_macros.h"
#include "warpfold/compute.h"

namespace warpfold::compute {
namespace {

using core::CallerStream;
using core::Invalid;

// Runs body(stream) in the state that every call needs.
template <class Body>
absl::Status Within(CallerStream& stream, Body body) {
  const core::StandardFloatMode mode;
  const CallerStream::Scope scope(stream);
  return body(stream);
}

template <class Body>
absl::Status Within(const Plan::Checked& checked, Stream stream, Body body) {
  WARPFOLD_ASSIGN_OR_RETURN(const std::unique_ptr<CallerStream> opened, checked.Open(stream));
  return Within(*opened, body);
}

// Where that would not help, runs go as they would without the promise.
absl::Status SortConstantKeys(const Request& request, CallerStream& stream,
                              Plan::Checked& checked) {
  const std::optional<size_t> index = checked.operands.Find(Role::kKeys);
  if (!index || !request.operands[*index].constant) return absl::OkStatus();
  const Operand& keys = request.operands[*index];
  WARPFOLD_RETURN_IF_ERROR(checked.CheckInput(stream, *index, keys.data));
  if (stream.Capturing())
    return absl::FailedPreconditionError("plan constant keys before a graph is captured");
  const core::ByKeys& by = *checked.plan.keys();
  const int64_t rows = core::Product(keys.shape);
  if (!checked.operands.Unplaced().packed.keys.on_device() ||
      !core::SortedKeys::Helps(stream.info().groups, rows, by.groups, checked.plan.columns())) {
    return absl::OkStatus();
  }
  core::MemoryBudget unlimited(INT64_MAX);
  WARPFOLD_ASSIGN_OR_RETURN(
      checked.sorted_keys,
      core::SortedKeys::Make(stream.lasting(), unlimited, stream.worker(), by,
                             static_cast<const std::byte*>(keys.data.address), rows));
  return absl::OkStatus();
}

absl::Status SizeScratch(CallerStream& stream, Plan::Checked& checked) {
  for (const Plan::Use use : {Plan::Use::kRun, Plan::Use::kChunks, Plan::Use::kWords}) {
    if (use == Plan::Use::kWords && !checked.CheckSummable().ok()) continue;
    const int64_t bytes = Execution::ScratchBytes(checked, stream, use);
    if (bytes == INT64_MAX)
      return Invalid("the request is too large: it needs over 2^63 bytes of scratch");
    checked.scratch_bytes.at(static_cast<size_t>(use)) = bytes;
  }
  return absl::OkStatus();
}

}  // namespace

Plan::Plan(std::shared_ptr<const Checked> checked) : checked_(std::move(checked)) {}

absl::StatusOr<Plan> Plan::Make(const Request& request, Stream stream) {
  const core::StandardFloatMode mode;
  WARPFOLD_ASSIGN_OR_RETURN(Checked checked, Checked::Make(request, stream));
  for (const Op op : request.ops) {
    if (core::Plane::Bytes(checked.plan.Values(op, 0)) == INT64_MAX) {
      return Invalid("the result of %s is too large: it has over 2^63 bytes", Name(op).data());
    }
  }
  const auto complete = [&](CallerStream& on) {
    WARPFOLD_RETURN_IF_ERROR(SortConstantKeys(request, on, checked));
    WARPFOLD_ASSIGN_OR_RETURN(checked.cells, Execution::PlanCells(checked, on));
    return SizeScratch(on, checked);
  };
  WARPFOLD_RETURN_IF_ERROR(Within(checked, stream, complete));
  return Plan(std::make_shared<const Checked>(std::move(checked)));
}

Device Plan::device() const { return checked_->device; }
DType Plan::result_dtype(Op op) const { return core::ResultType(op, checked_->plan.plan().layout); }
Shape Plan::result_shape(Op op) const { return checked_->plan.ResultShape(op); }
int64_t Plan::result_count(Op op) const { return checked_->plan.Values(op, 0); }
size_t Plan::scratch_bytes(Use use) const {
  return checked_->scratch_bytes.at(static_cast<size_t>(use));
}
bool Plan::can_fault() const { return checked_->CanFault(Use::kRun); }
bool Plan::waits() const { return checked_->Waits(); }
absl::Status Plan::Explain(const Fault& fault) const {
  return core::Explain(fault, checked_->plan);
}

absl::Status Plan::Run(absl::Span<const Input> inputs, absl::Span<const Output> outputs,
                       const Context& context) const {
  return Within(*checked_, context.stream, [&](CallerStream& stream) {
    WARPFOLD_ASSIGN_OR_RETURN(const Placed placed, checked_->Place(stream, inputs));
    WARPFOLD_RETURN_IF_ERROR(checked_->CheckOutputs(stream, outputs, placed.initial));
    Execution execution(*checked_, stream, Use::kRun);
    WARPFOLD_RETURN_IF_ERROR(execution.Start(context, placed, outputs));
    WARPFOLD_RETURN_IF_ERROR(execution.Add(placed));
    return execution.Finish();
  });
}

absl::StatusOr<int64_t> Plan::word_count() const {
  WARPFOLD_RETURN_IF_ERROR(checked_->CheckSummable());
  return checked_->plan.Groups(0) *
             core::MoveSummableWords::PerGroup(checked_->plan.plan().layout) +
         1;
}

absl::Status Plan::RunToWords(absl::Span<const Input> inputs, int64_t* words,
                              const Context& context) const {
  WARPFOLD_ASSIGN_OR_RETURN(const int64_t count, word_count());
  return Within(*checked_, context.stream, [&](CallerStream& stream) {
    WARPFOLD_ASSIGN_OR_RETURN(const Placed placed, checked_->Place(stream, inputs));
    WARPFOLD_RETURN_IF_ERROR(checked_->CheckAddress(stream, words, DType::kI64, "the words"));
    Execution execution(*checked_, stream, Use::kWords);
    WARPFOLD_RETURN_IF_ERROR(execution.Start(context, placed, {}));
    WARPFOLD_RETURN_IF_ERROR(execution.Add(placed));
    return execution.FinishToWords(words, count);
  });
}

absl::Status Plan::PiecesToWords(absl::Span<const Piece> pieces, int64_t* words,
                                 const Context& context) const {
  WARPFOLD_ASSIGN_OR_RETURN(const int64_t count, word_count());
  return Within(*checked_, context.stream, [&](CallerStream& stream) {
    WARPFOLD_ASSIGN_OR_RETURN(const std::vector<core::Piece> placed,
                              checked_->PlacePieces(stream, pieces));
    WARPFOLD_RETURN_IF_ERROR(checked_->CheckAddress(stream, words, DType::kI64, "the words"));
    return Execution(*checked_, stream, Use::kWords).PiecesToWords(context, placed, words, count);
  });
}

absl::Status Plan::FinishWords(const int64_t* words, absl::Span<const Output> outputs,
                               const Context& context) const {
  WARPFOLD_ASSIGN_OR_RETURN(const int64_t count, word_count());
  return Within(*checked_, context.stream, [&](CallerStream& stream) {
    WARPFOLD_RETURN_IF_ERROR(checked_->CheckAddress(stream, words, DType::kI64, "the words"));
    WARPFOLD_RETURN_IF_ERROR(checked_->CheckOutputs(stream, outputs));
    return Execution(*checked_, stream, Use::kWords)
        .FinishFromWords(context, words, count, outputs);
  });
}

struct ChunkedRun::State {
  State(std::shared_ptr<const Plan::Checked> plan, std::unique_ptr<CallerStream> opened)
      : checked(std::move(plan)),
        stream(std::move(opened)),
        execution(std::make_unique<Execution>(*checked, *stream, Plan::Use::kChunks)) {}

  // Runs one call, unless the run has ended. The last call and an error end it, and return pooled
  // scratch at once, while the stream is sure to exist and any capture is still open.
  template <class Body>
  absl::Status Call(Body body, bool last = false) {
    if (execution == nullptr)
      return absl::FailedPreconditionError("the run has already finished or failed");
    absl::Status status = Within(*stream, body);
    if (last || !status.ok()) execution.reset();
    return status;
  }

  const std::shared_ptr<const Plan::Checked> checked;
  const std::unique_ptr<CallerStream> stream;
  std::unique_ptr<Execution> execution;
  int64_t rows_left = checked->plan.shape()[0];
};

absl::StatusOr<ChunkedRun> Plan::Begin(absl::Span<const Output> outputs, const Context& context,
                                       std::optional<Input> offsets) const {
  const Operands& operands = checked_->operands;
  if (operands.Find(Role::kInitial)) return Invalid("chunks cannot have initial values");
  if (operands.shape().empty()) return Invalid("chunks cut axis 0, but the input has no axes");
  const std::optional<size_t> index = operands.Find(Role::kOffsets);
  if (index.has_value() != offsets.has_value()) {
    return Invalid("the plan has %soffsets, but Begin() was given %s", index ? "" : "no ",
                   index ? "none" : "some");
  }
  WARPFOLD_ASSIGN_OR_RETURN(std::unique_ptr<CallerStream> opened, checked_->Open(context.stream));
  auto state = std::make_unique<ChunkedRun::State>(checked_, std::move(opened));
  const auto start = [&](CallerStream& stream) {
    std::vector<Input> inputs = operands.NullInputs();
    if (index && offsets) inputs[*index] = *offsets;
    WARPFOLD_ASSIGN_OR_RETURN(const Placed placed, operands.Place(inputs));
    if (index) WARPFOLD_RETURN_IF_ERROR(checked_->CheckInput(stream, *index, inputs[*index]));
    WARPFOLD_RETURN_IF_ERROR(checked_->CheckOutputs(stream, outputs));
    return state->execution->Start(context, placed, outputs);
  };
  WARPFOLD_RETURN_IF_ERROR(state->Call(start));
  return ChunkedRun(std::move(state));
}

ChunkedRun::ChunkedRun(std::unique_ptr<State> state) : state_(std::move(state)) {}
ChunkedRun::ChunkedRun(ChunkedRun&&) noexcept = default;
ChunkedRun& ChunkedRun::operator=(ChunkedRun&&) noexcept = default;
ChunkedRun::~ChunkedRun() = default;

absl::Status ChunkedRun::Add(absl::Span<const Input> inputs, int64_t rows) {
  return state_->Call([&](CallerStream& stream) {
    const Plan::Checked& checked = *state_->checked;
    const Operands& operands = checked.operands;
    if (rows < 0 || rows > state_->rows_left) {
      return Invalid("the chunk has %d rows, but the plan's shape has %d left", rows,
                     state_->rows_left);
    }
    const std::optional<size_t> offsets = operands.Find(Role::kOffsets);
    if (const size_t wanted = operands.size() - (offsets ? 1 : 0); inputs.size() != wanted) {
      return Invalid("a chunk needs %d inputs, one for each operand but the offsets, and has %d",
                     wanted, inputs.size());
    }
    std::vector<Input> all(inputs.begin(), inputs.end());
    if (offsets)
      all.insert(all.begin() + static_cast<int64_t>(*offsets), operands.NullInputs()[*offsets]);
    WARPFOLD_ASSIGN_OR_RETURN(Placed placed, operands.Place(all));
    for (size_t i = 0; rows > 0 && i < all.size(); ++i) {
      if (i != offsets) WARPFOLD_RETURN_IF_ERROR(checked.CheckInput(stream, i, all[i]));
    }
    state_->rows_left -= rows;
    placed.packed.count = rows * core::Product(std::span(operands.shape()).subspan(1));
    return state_->execution->Add(placed);
  });
}

absl::Status ChunkedRun::Finish() {
  const auto finish = [&](CallerStream& /*stream*/) {
    if (state_->rows_left > 0)
      return Invalid("the chunks lack %d rows of the plan's shape", state_->rows_left);
    return state_->execution->Finish();
  };
  return state_->Call(finish, true);
}

}  // namespace warpfold::compute
