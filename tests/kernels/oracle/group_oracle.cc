#include "tests/kernels/oracle/group_oracle.h"

#include <algorithm>
#include <map>
#include <utility>

namespace warpfold::test {

bool IsPosition(Op op) {
  return op == Op::kArgmin || op == Op::kArgmax || op == Op::kArgmaxAbsDiff;
}

GroupOracle::GroupOracle(const Arrangement& arrangement, const Sample& sample,
                         const std::set<Op>& ops, const core::ReducerOptions& options,
                         const core::OrderOptions& order)
    : membership_(arrangement), answers_of_(membership_.groups()), ordered_(core::kOps.size()) {
  std::set<Op> tallied;
  std::optional<OrderOracle> ranked;
  for (const Op op : ops) {
    if (NeedsOrderOracle(op)) {
      if (!ranked) ranked = Rank(sample, options, order);
      ordered_[core::IndexOf(op)] = ranked->Solve(op);
    } else {
      tallied.insert(op);
    }
  }
  if (!tallied.empty() || options.nan == NanPolicy::kError) Tally(sample, tallied, options);
}

void GroupOracle::Tally(const Sample& sample, const std::set<Op>& ops,
                        const core::ReducerOptions& options) {
  const auto solve = [&](std::span<const Member> members) {
    Oracle oracle(sample.a.dtype, options);
    for (int64_t i = 0; i < std::ssize(members); ++i) {
      const int64_t index = members[i].index;
      sample.AddTo(oracle, index, index + 1, i - index);
    }
    Answers answers{.refused_nan = oracle.RefusedNan()};
    answers.by_op.resize(core::kOps.size());
    for (const Op op : ops) answers.by_op[core::IndexOf(op)] = oracle.Evaluate(op);
    if (ops.contains(Op::kSum)) {
      answers.float_sum = oracle.Evaluate(Op::kSum, true);
      overflows_ |= !answers.by_op[core::IndexOf(Op::kSum)];
    }
    return answers;
  };

  std::map<std::vector<uint64_t>, size_t> seen;
  std::vector<uint64_t> values;
  for (size_t group = 0; group < answers_of_.size(); ++group) {
    const std::span<const Member> members = membership_[group];
    values.clear();
    for (const Member& member : members) {
      values.push_back(sample.a.patterns[member.index]);
      if (sample.b) values.push_back(sample.b->patterns[member.index]);
      if (sample.filter) values.push_back(sample.filter->Keeps(member.index) ? 1 : 0);
    }
    const auto [entry, is_new] = seen.try_emplace(values, distinct_.size());
    if (is_new) distinct_.push_back(solve(members));
    answers_of_[group] = entry->second;
    if (const std::optional<int64_t> nan = distinct_[entry->second].refused_nan) {
      refused_nan_ = std::min(members[*nan].index, refused_nan_.value_or(sample.size()));
    }
  }
}

OrderOracle GroupOracle::Rank(const Sample& sample, const core::ReducerOptions& options,
                              const core::OrderOptions& order) const {
  const Format format(sample.a.dtype);
  std::vector<std::vector<Entry>> groups(membership_.groups());
  for (size_t group = 0; group < groups.size(); ++group) {
    for (const auto [index, position] : membership_[group]) {
      if (!sample.TakesPart(index, options.nan)) continue;
      groups[group].push_back({format.Decode(sample.a.patterns[index]).exact(), position});
    }
  }
  return {sample.a.dtype, order, std::move(groups), options.result_dtype};
}

Expected GroupOracle::Evaluate(Op op, int64_t index, bool as_float) const {
  if (NeedsOrderOracle(op)) return ordered_[core::IndexOf(op)].at(index);
  const Answers& answers = distinct_[answers_of_[index]];
  if (op == Op::kSum && as_float) return answers.float_sum.value();
  core::Result result = answers.by_op[core::IndexOf(op)].value();
  if (IsPosition(op) && result.valid) result.bits = membership_[index][result.bits].position;
  return result;
}

}  // namespace warpfold::test
