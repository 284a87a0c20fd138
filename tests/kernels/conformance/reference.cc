#include "tests/kernels/conformance/reference.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <iterator>
#include <limits>

#include "kernels/cpu/cpu_backend.h"
#include "kernels/plan/reduction.h"
#include "tests/kernels/conformance/placement.h"

namespace warpfold::test {

Reference::Reference(const Arrangement& input, const Sample& sample, const std::set<Op>& ops,
                     NanPolicy nan, Random& random) {
  core::Query query{.a = sample.a.dtype};
  std::ranges::copy_if(ops, std::back_inserter(query.ops), IsInexact);
  if (query.ops.empty()) return;

  const Membership membership(input);
  Array shuffled{sample.a.dtype};
  std::vector<uint64_t>& values = shuffled.patterns;
  core::ByOffsets by{{0}};
  for (int64_t group = 0; group < membership.groups(); ++group) {
    for (const Member& member : membership[group]) {
      if (sample.TakesPart(member.index, nan)) values.push_back(sample.a.patterns[member.index]);
    }
    std::shuffle(values.begin() + by.offsets.back(), values.end(), random);
    by.offsets.push_back(std::ssize(values));
  }

  const auto backend = cpu::NewBackend({.threads = 1});
  const auto worker = backend->NewWorker().value();
  const PlacedArray placed(*backend, shuffled, Memory::kHost);
  core::MemoryBudget budget(std::numeric_limits<int64_t>::max());
  const auto reduction =
      core::Reduction::Create(*backend, budget,
                              core::GroupedPlan::Make(query, Shape{std::ssize(values)}, by).value())
          .value();
  absl::Status status = reduction->Add(*worker, {.a = placed.At(0), .count = std::ssize(values)});
  if (status.ok()) status = reduction->Finish(*worker);
  for (const Op op : query.ops) {
    std::vector<core::Verdict> verdicts(membership.groups());
    bits_[op].resize(verdicts.size());
    if (status.ok()) status = reduction->Read(*worker, op, 0, bits_[op], verdicts);
  }
  EXPECT_EQ(status, absl::OkStatus()) << "The reference run failed for " << input.Describe();
}

}  // namespace warpfold::test
