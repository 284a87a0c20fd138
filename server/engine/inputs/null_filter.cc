#include "server/engine/inputs/null_filter.h"

#include <algorithm>

#include "kernels/backend/passes/map_function.h"
#include "kernels/types/status_macros.h"

namespace warpfold::engine {

NullFilter::NullFilter(core::Heap& heap, core::MemoryBudget& budget, const Inputs& inputs,
                       const InputCursor& cursor, const core::Filter& own)
    : heap_(heap), cursor_(cursor), own_(own), lease_(budget) {
  const core::Extents filled = cursor.whole().dims();
  for (const auto* input :
       {&inputs.a, &inputs.b, &inputs.broadcast, &inputs.keys, &inputs.filter}) {
    if (!*input || (*input)->nulls() == 0) continue;
    // Keys and filters lack the last axes, and repeat along them.
    std::vector<int64_t> shape((*input)->shape.dims().begin(), (*input)->shape.dims().end());
    shape.resize(filled.size(), 1);
    masks_.push_back({core::View::Of((*input)->array->valid().address(), DType::kBool, filled,
                                     shape, core::View::PackedStrides(shape))});
  }
  // A step's part of the request's own filter must fit the staging buffer.
  const int64_t most = std::min(heap.info().groups.staging_bytes, budget.limit()) / 16;
  step_ =
      std::max<int64_t>(cursor.shape().open() ? most : std::min(most, cursor.shape().size()), 1);
}

core::Data NullFilter::start() const {
  if (own_.active || masks_.size() > 1 || !masks_[0].view.packed()) return {};
  // With no axes, a view repeats its one element.
  if (masks_[0].view.axes == 0) return {};
  return core::Data::OnDevice(masks_[0].view.data + cursor_.skipped());
}

absl::Status NullFilter::Reserve() { return lease_.Resize(start().on_device() ? 0 : step_); }

absl::Status NullFilter::Add(core::Worker& worker, PlacedChunk chunk, const Sink& sink) {
  if (start().on_device()) {
    chunk.chunk.filter = start() + chunk.origin;
    return sink(chunk);
  }
  if (buffer_ == nullptr) {
    WARPFOLD_ASSIGN_OR_RETURN(buffer_, heap_.Allocate(step_));
  }
  while (chunk.chunk.count > 0) {
    PlacedChunk step = chunk.Cut(cursor_.arrays(), step_);
    WARPFOLD_RETURN_IF_ERROR(worker.Then(Fill(worker, step)));
    step.chunk.filter = core::Data::OnDevice(buffer_->data());
    WARPFOLD_RETURN_IF_ERROR(sink(step));
  }
  return absl::OkStatus();
}

absl::Status NullFilter::Fill(core::Worker& worker, const PlacedChunk& step) {
  auto* const kept = reinterpret_cast<uint8_t*>(buffer_->data());
  const int64_t count = step.chunk.count;
  for (const core::Mask& mask : masks_) {
    const core::ApplyMask apply{mask, cursor_.skipped() + step.origin, kept,
                                &mask != masks_.data()};
    WARPFOLD_RETURN_IF_ERROR(worker.Map(apply, count));
  }
  if (!own_.active) return absl::OkStatus();
  const core::ArrayLayout values{&core::Chunk::filter, core::Info(own_.dtype).bytes, own_.columns};
  core::Mask mask{{.dtype = own_.dtype}, own_};
  WARPFOLD_ASSIGN_OR_RETURN(mask.view.data,
                            worker.Stage(step.chunk.filter, values.Size(step.origin, count)));
  mask.view.AddOuterAxis(own_.columns, 0);
  mask.view.AddOuterAxis(1, 1);
  return worker.Map(core::ApplyMask{mask, step.origin % own_.columns, kept, true}, count);
}

}  // namespace warpfold::engine
