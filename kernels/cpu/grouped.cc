// Strips, scatters and tables on the CPU.

#include "kernels/cpu/cpu_worker.h"

#include <algorithm>
#include <cstring>

#include "kernels/cpu/selection.h"
#include "kernels/exact/element.h"
#include "kernels/reducers/totals.h"
#include "kernels/reducers/update.h"

namespace warpfold::cpu {
namespace {

using core::Word;

// What finalizing a group costs, in elements.
constexpr int64_t kGroupCost = 128;

void FinalizeGroup(const core::Layout& layout, core::ConstWords state, const core::Output& output,
                   int64_t group) {
  const core::QuickTotals quick{{layout, state}};
  for (int plane = 0; plane < output.op_count; ++plane) {
    core::Outcome outcome = core::Finalizer(layout, quick)(output.ops[plane]);
    if (outcome.verdict == core::Verdict::kUndecided) {
      core::Arena arena;
      outcome = FinalizeExactly(output.ops[plane], layout, state, arena);
    }
    output.Write(plane, group, outcome);
  }
}

}  // namespace

absl::Status CpuWorker::Zero(void* on_device, int64_t bytes) {
  return loops_.Share(bytes, bytes / 16, [&](int64_t begin, int64_t end) {
    std::memset(static_cast<std::byte*>(on_device) + begin, 0, end - begin);
  });
}

absl::Status CpuWorker::Copy(void* to, const void* from, int64_t bytes) {
  std::memcpy(to, from, bytes);
  return loops_.status();
}

absl::Status CpuWorker::ReduceStrips(const core::StripWork& work) {
  const int64_t shorts = work.short_strips();
  const int64_t strips = shorts + work.long_strips();
  return loops_.Share(
      strips, work.chunk.count + strips * kGroupCost, [&](int64_t begin, int64_t end) {
        std::vector<Word> words;
        for (int64_t i = begin; i < end; ++i) {
          const core::Strip strip = i < shorts ? work.ShortStrip(i) : work.LongStrip(i - shorts);
          if (strip.group >= 0) ReduceStrip(work, strip, words);
        }
      });
}

void CpuWorker::ReduceStrip(const core::StripWork& work, const core::Strip& strip,
                            std::vector<Word>& words) {
  const core::Layout& layout = work.layout;
  words.assign(layout.words, 0);
  ReduceSelection(layout, work.chunk,
                  {.first = strip.first,
                   .step = work.step.segments.columns,
                   .count = strip.count,
                   .position = strip.position,
                   .order = work.order != nullptr ? work.order + strip.position : nullptr},
                  words.data());
  const core::StateView gathered{layout, {words.data()}};
  if (layout.reducers.Has(core::Reducer::kFirstNan)) {
    work.NoteNan(strip, gathered.Best(core::Reducer::kFirstNan));
  }
  if (strip.whole()) return FinalizeGroup(layout, gathered.state, work.output, strip.group);
  const std::scoped_lock lock(locks_[strip.group % locks_.size()]);
  core::MergeState<core::Exclusive>(layout, gathered.state, strip.state);
}

// Each thread reads all the keys and takes the groups that are its own, so none needs a lock.
absl::Status CpuWorker::Scatter(const core::ScatterWork& work) {
  const core::Layout& layout = work.layout;
  const int64_t parts =
      std::clamp<int64_t>(work.chunk.count * 16 / ThreadPool::kShareCost, 1, loops_.threads());
  const int64_t share = core::CeilDiv(work.table.groups, parts);
  return loops_.ForEach(parts, [&](size_t part) {
    const int64_t first = static_cast<int64_t>(part) * share;
    loops_.Walk(0, work.chunk.count, [&](int64_t i) {
      const int64_t group = work.GroupOf(i);
      if (group < 0 && part == 0 && Kept(layout, work.chunk, i)) work.NoteBadKey(i);
      if (group < first || group >= first + share || !Kept(layout, work.chunk, i)) return;
      const core::Pair pair = LoadPair(layout, work.chunk, i);
      core::AllReducers::ForEach(layout.reducers, [&]<class R>(R) {
        work.Add<R, core::Exclusive>(i, work.table[group], pair.a, pair.b);
      });
    });
  });
}

absl::Status CpuWorker::Carry(const core::Layout& layout, const core::Table& table) {
  return loops_.Share(table.entries(), table.entries() * layout.words,
                      [&](int64_t begin, int64_t end) {
                        for (int64_t entry = begin; entry < end; ++entry)
                          Normalize(layout, table[entry]);
                      });
}

// kTuning asks for no replicas.
absl::Status CpuWorker::Finalize(const core::TableWork& work) {
  return loops_.Share(work.count, work.count * kGroupCost, [&](int64_t begin, int64_t end) {
    for (int64_t entry = begin; entry < end; ++entry) {
      const int64_t group = work.GroupOf(entry);
      if (group >= 0) FinalizeGroup(work.layout, work.table[entry], work.output, group);
    }
  });
}

}  // namespace warpfold::cpu
