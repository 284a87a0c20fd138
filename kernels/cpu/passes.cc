// Sweeps, maps and sorts on the CPU.

#include "kernels/cpu/cpu_worker.h"

#include <algorithm>
#include <array>
#include <utility>
#include <variant>
#include <vector>

#include "kernels/backend/passes/map_function.h"
#include "kernels/backend/passes/sweeps.h"
#include "kernels/exact/atomic.h"
#include "kernels/types/status_macros.h"

namespace warpfold::cpu {
namespace {

using core::Word;

template <class Visitor, class Count>
void SweepRange(const core::Members& members, Visitor visitor, int64_t begin, int64_t end,
                Count count) {
  const bool plain = members.plain();
  const bool skips = members.skips();
  const std::byte* const data = members.chunk.a;
  visitor.Start();
  core::VisitElement(members.layout.a, [&]<class E>(E element) {
    for (int64_t i = begin; i < end; ++i) {
      const auto stored = core::LoadStored<typename E::Stored>(data, i);
      const int64_t group = plain ? 0 : members.GroupOf(i);
      if (group < 0 || (skips && IsNan(element, stored))) continue;
      if (const int64_t counter = visitor(element, stored, i, group); counter >= 0) count(counter);
    }
  });
  visitor.Finish();
}

constexpr int kDigitBits = 8;
using Tally = std::array<int64_t, 1 << kDigitBits>;

}  // namespace

absl::Status CpuWorker::Sweep(const core::Members& members, const core::SweepVisitor& visitor,
                              const core::Counters& counters) {
  // Large shares, since each has counters of its own where they are few.
  return loops_.Share(
      members.chunk.count, members.chunk.count / 4, [&](int64_t begin, int64_t end) {
        std::vector<Word> own(counters.count <= core::Counters::kFast ? counters.count : 0);
        const auto count = [&](int64_t counter) {
          if (own.empty()) {
            core::FetchAdd(&counters.words[counter], 1);
          } else {
            ++own[counter];
          }
        };
        std::visit([&](const auto& one) { SweepRange(members, one, begin, end, count); }, visitor);
        for (size_t i = 0; i < own.size(); ++i) {
          if (own[i] != 0) core::FetchAdd(&counters.words[i], own[i]);
        }
      });
}

absl::Status CpuWorker::Map(const core::MapFunction& function, int64_t count) {
  // Each number of this one stands for many values.
  const auto* const decide = std::get_if<core::DecideQuantiles>(&function);
  const int64_t values = decide != nullptr ? decide->total : count;
  return loops_.Share(count, core::SaturatingProduct(values, 8), [&](int64_t begin, int64_t end) {
    std::visit(
        [&](const auto& one) {
          for (int64_t i = begin; i < end; ++i) one(i);
        },
        function);
  });
}

// A radix sort from the least digit up. Each thread counts and then moves a part of the list.
absl::Status CpuWorker::Sort(core::SortWork& work, int bits) {
  const int64_t count = work.list.count;
  const int64_t parts = std::clamp<int64_t>(count / ThreadPool::kShareCost, 1, loops_.threads());
  const int64_t share = core::CeilDiv(count, parts);
  for (int shift = 0; shift < bits; shift += kDigitBits) {
    const core::List from = work.list;
    const core::List to = work.spare;
    std::vector<Tally> places(parts);
    const auto for_each_entry = [&](auto body) {
      return loops_.ForEach(parts, [&](size_t part) {
        const int64_t begin = static_cast<int64_t>(part) * share;
        loops_.Walk(begin, std::min(begin + share, count), [&](int64_t i) {
          body(i, places[part][from.keys[i] >> shift & ((1 << kDigitBits) - 1)]++);
        });
      });
    };
    WARPFOLD_RETURN_IF_ERROR(for_each_entry([](int64_t, int64_t) {}));
    int64_t next = 0;
    for (int digit = 0; digit < 1 << kDigitBits; ++digit) {
      for (Tally& tally : places) {
        const int64_t size = std::exchange(tally[digit], next);
        next += size;
      }
    }
    WARPFOLD_RETURN_IF_ERROR(for_each_entry([&](int64_t i, int64_t place) {
      to.keys[place] = from.keys[i];
      to.indices[place] = from.indices[i];
    }));
    std::swap(work.list, work.spare);
  }
  return absl::OkStatus();
}

}  // namespace warpfold::cpu
