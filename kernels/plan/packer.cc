#include "kernels/plan/packer.h"

#include <algorithm>

#include "kernels/backend/passes/map_function.h"
#include "kernels/types/status_macros.h"

namespace warpfold::core {
namespace {

// Enough to dwarf a launch, and few enough that a GPU's cache still holds them for the reduction.
constexpr int64_t kStepElements = int64_t{1} << 22;

// A step's buffers take at most 25 bytes an element, and should leave most of a small budget alone.
int64_t StepElements(const GroupedPlan& plan, const MemoryBudget& budget) {
  const int64_t most = std::clamp<int64_t>(budget.limit() / 256, 1024, kStepElements);
  return plan.open() ? most : std::clamp<int64_t>(plan.elements(), 1, most);
}

// In the order of Arrays.
constexpr std::array kViews = {&Views::a, &Views::b, &Views::keys};

}  // namespace

Packer::Packer(Heap& heap, MemoryBudget& budget, const GroupedPlan& plan, const Views& views)
    : heap_(heap),
      arrays_(plan.arrays()),
      packs_{views.a.has_value(), views.b.has_value(), views.keys.has_value(),
             !views.masks.empty()},
      step_(StepElements(plan, budget)),
      lease_(budget) {}

// Wherever in a row a step begins.
int64_t Packer::Bytes(int array) const {
  return packs_[array] ? (CeilDiv(step_ - 1, arrays_[array].columns) + 1) * arrays_[array].bytes
                       : 0;
}

absl::Status Packer::Reserve() {
  int64_t bytes = 0;
  for (int i = 0; i < Arrays::kCount; ++i) bytes += Bytes(i);
  return lease_.Resize(bytes);
}

absl::Status Packer::Fill(Worker& worker, int array, const Views& views, int64_t first,
                          int64_t count) {
  if (buffers_[array] == nullptr) {
    WARPFOLD_ASSIGN_OR_RETURN(buffers_[array], heap_.Allocate(Bytes(array)));
  }
  std::byte* const to = buffers_[array]->data();
  const ArrayLayout& layout = arrays_[array];
  const int64_t value = first / layout.columns;
  const int64_t values = layout.Size(first, count) / layout.bytes;
  if (array < std::ssize(kViews)) {
    const View view = (views.*kViews[array]).value_or(View{});
    return worker.Map(Pack{view, value, to, static_cast<int>(layout.bytes)}, values);
  }
  for (const Mask& mask : views.masks) {
    WARPFOLD_RETURN_IF_ERROR(worker.Map(
        ApplyMask{mask, value, reinterpret_cast<uint8_t*>(to), &mask != views.masks.data()},
        values));
  }
  return absl::OkStatus();
}

absl::Status Packer::Add(Worker& worker, Reduction& reduction, const Chunk& chunk, int64_t origin,
                         const Views& views, int64_t first) {
  if (lease_.bytes() == 0) return reduction.Add(worker, chunk);
  for (int64_t done = 0; done < chunk.count; done += step_) {
    Chunk step = arrays_.Slice(chunk, origin, done, step_);
    for (int i = 0; i < Arrays::kCount; ++i) {
      if (!packs_[i]) continue;
      if (absl::Status status = Fill(worker, i, views, first + done, step.count); !status.ok()) {
        return worker.Then(status);
      }
      step.*arrays_[i].data = Data::OnDevice(buffers_[i]->data());
    }
    WARPFOLD_RETURN_IF_ERROR(reduction.Add(worker, step));
  }
  return absl::OkStatus();
}

}  // namespace warpfold::core
