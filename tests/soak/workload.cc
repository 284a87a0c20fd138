// Every element is a whole number of up to 62 bits. So sums in doubles would round at nearly every
// step, while sums in 128-bit integers are exact, and converting one rounds it correctly.

#include "tests/soak/workload.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <functional>
#include <future>
#include <random>
#include <span>

#include "warpfold/client.h"

namespace warpfold::soak {
namespace {

using Clock = std::chrono::steady_clock;
using Exact = __int128;

constexpr int64_t kPoolSize = 1 << 22;
constexpr int64_t kOneMessage = 1 << 18;  // The most floats that the library does not stream.
constexpr auto kStuck = std::chrono::minutes(2);

// Each request reads a random stretch of these, so no two are likely to have the same answer.
struct Pool {
  Pool() {
    std::mt19937_64 random(1);
    for (int64_t i = 0; i < kPoolSize; ++i) {
      const int64_t digits = static_cast<int64_t>(random() % (1 << 24)) - (1 << 23);
      whole.push_back(digits * (int64_t{1} << random() % 39));
      f32.push_back(static_cast<float>(whole.back()));
      f64.push_back(static_cast<double>(whole.back()));
      weights.push_back(static_cast<int8_t>(random()));
    }
  }

  std::vector<int64_t> whole;
  std::vector<float> f32;
  std::vector<double> f64;
  std::vector<int8_t> weights;
};

const Pool& Data() {
  static const Pool kPool;
  return kPool;
}

// The keys or offsets of a request, and what it takes to work out its answer.
struct Problem {
  int64_t first = 0;
  int64_t count = 0;
  int64_t groups = 1;
  std::function<int64_t(int64_t)> group_of = [](int64_t) { return 0; };
  std::vector<int32_t> index;
};

struct Totals {
  Exact sum = 0;
  Exact dot = 0;
  int64_t count = 0;
  int64_t max = INT64_MIN;

  Value Of(Op op) const {
    if (op == Op::kCount) return count;
    if (op == Op::kMax) return count > 0 ? Value(static_cast<double>(max)) : Value();
    return static_cast<double>(op == Op::kSum ? sum : dot);
  }
};

// Returns what is wrong with the reply, or nothing.
std::string Check(const Problem& problem, const Request& request, const Reply& reply) {
  const Pool& pool = Data();
  std::vector<Totals> groups(problem.groups);
  for (int64_t i = 0; i < problem.count; ++i) {
    Totals& totals = groups[problem.group_of(i)];
    const int64_t value = pool.whole[problem.first + i];
    totals.sum += value;
    totals.dot += Exact{value} * pool.weights[problem.first + i];
    totals.max = std::max(totals.max, value);
    ++totals.count;
  }
  for (const Op op : request.ops) {
    const Result* result = reply.Find(op);
    for (size_t i = 0; i < groups.size(); ++i) {
      if (result != nullptr && result->size() == groups.size() &&
          result->value(i) == groups[i].Of(op)) {
        continue;
      }
      return fmt::format("wrong {} in group {} of {}, for {} elements from {}, grouping {}",
                         Name(op), i, groups.size(), problem.count, problem.first,
                         request.grouping.index());
    }
  }
  return "";
}

class Caller {
 public:
  Caller(const std::string& address, uint64_t seed) : address_(address), random_(seed) {}

  Tally Run(const std::stop_token& stop) {
    while (Continues(stop)) {
      // A retry would hide a failure.
      const Client client = Client::Connect(address_, {.retry = {.max_attempts = 1}}).value();
      for (int64_t left = Below(500); left >= 0 && Continues(stop); --left) CallOnce(client);
    }
    return tally_;
  }

 private:
  enum class Cut : uint8_t { kNone, kCancel, kTimeout };

  bool Continues(const std::stop_token& stop) const {
    return !stop.stop_requested() && tally_.faults.empty();
  }

  int64_t Below(int64_t limit) { return static_cast<int64_t>(random_() % limit); }
  double Fraction() { return std::uniform_real_distribution()(random_); }

  // Every order of magnitude is as likely as any other.
  int64_t Size(int64_t least, int64_t most) {
    const double size = least * std::pow(static_cast<double>(most) / least, Fraction());
    return std::clamp<int64_t>(std::llround(size), least, most);
  }

  // `shape` is that of the input, which this may fold into two axes.
  Grouping Group(Problem& problem, Shape& shape) {
    const int64_t width = Size(1, problem.count);
    switch (Below(5)) {
      case 0:
        problem.groups = (problem.count + width - 1) / width;
        problem.group_of = [width](int64_t i) { return i / width; };
        return ByBlock{width};
      case 1:
      case 2: {
        shape = {problem.count / width, width};
        problem.count = shape[0] * width;
        const int64_t axis = Below(2);
        problem.groups = shape[1 - axis];
        problem.group_of = [axis, width](int64_t i) { return axis == 0 ? i % width : i / width; };
        return ByAxes{{axis}};
      }
      case 3:
        problem.groups = width;
        problem.index = {0, static_cast<int32_t>(problem.count)};
        while (std::ssize(problem.index) <= width) problem.index.push_back(Below(problem.count));
        std::ranges::sort(problem.index);
        problem.group_of = [offsets = std::span(problem.index)](int64_t i) {
          return std::ranges::upper_bound(offsets, i) - offsets.begin() - 1;
        };
        return ByOffsets{problem.index};
      default:
        problem.groups = std::min<int64_t>(width, 1 << 16);
        problem.index.resize(problem.count);
        for (int32_t& key : problem.index) key = static_cast<int32_t>(Below(problem.groups));
        problem.group_of = [keys = std::span(problem.index)](int64_t i) { return keys[i]; };
        return ByKeys{problem.index, problem.groups};
    }
  }

  Request Pose(Kind kind, Problem& problem) {
    problem.count = kind == kUnary    ? Size(1, kOneMessage / 4)
                    : kind == kBatch  ? Size(1, 4096)
                    : kind == kStream ? Size(kOneMessage + 1, kPoolSize)
                                      : Size(1, 2 * kOneMessage);
    problem.first = Below(kPoolSize - problem.count + 1);
    Shape shape = {problem.count};
    const bool grouped = kind == kGrouped || (kind == kBatch && Below(16) == 0);
    const Grouping grouping = grouped ? Group(problem, shape) : Grouping();
    const auto view = [&](const auto& all) {
      return ArrayView(std::span(all).subspan(problem.first, problem.count), shape);
    };
    Request request = {.ops = {Op::kSum},
                       .a = Below(4) == 0 ? view(Data().f64) : view(Data().f32),
                       .grouping = grouping};
    if (Below(2) == 0) request.ops.insert(request.ops.end(), {Op::kMax, Op::kCount});
    if (Below(8) == 0) {
      request.ops.push_back(Op::kDot);
      request.b = view(Data().weights);
    }
    return request;
  }

  // Any cut comes at a random moment of the time that the last such call took.
  BatchReply Send(const Client& client, Kind kind, const std::vector<Request>& requests, Cut cut) {
    const auto moment = std::chrono::duration_cast<Clock::duration>(took_[kind] * Fraction());
    std::stop_source stop;
    const CallOptions options = {.timeout = cut == Cut::kTimeout ? moment : kStuck,
                                 .stop = stop.get_token()};
    const auto await = [&](auto future) {
      if (cut == Cut::kCancel && future.wait_for(moment) != std::future_status::ready) {
        stop.request_stop();
      }
      return future.get();
    };
    const Clock::time_point start = Clock::now();
    BatchReply replies = kind == kBatch ? await(client.ReduceBatchAsync(requests, options))
                         : cut == Cut::kCancel
                             ? BatchReply{await(client.ReduceAsync(requests[0], options))}
                             : BatchReply{client.Reduce(requests[0], options)};
    if (cut == Cut::kNone) took_[kind] = Clock::now() - start;
    return replies;
  }

  void CallOnce(const Client& client) {
    const auto kind = static_cast<Kind>(kinds_(random_));
    std::vector<Problem> problems(kind == kBatch ? Size(2, 128) : 1);
    std::vector<Request> requests;
    requests.reserve(problems.size());
    for (Problem& problem : problems) requests.push_back(Pose(kind, problem));
    // A cut may come too late, so they are tried for as long as fewer than a tenth have landed.
    const bool behind = (tally_.cancelled + tally_.timed_out) * 10 < calls_++;
    const Cut cut = behind ? static_cast<Cut>(Below(3)) : Cut::kNone;

    const BatchReply replies = Send(client, kind, requests, cut);
    bool cut_short = false;
    for (size_t i = 0; i < replies.size(); ++i) {
      const absl::Status& status = replies[i].status();
      // The server may see a deadline pass first, and cancel the call.
      if ((cut != Cut::kNone && absl::IsCancelled(status)) ||
          (cut == Cut::kTimeout && absl::IsDeadlineExceeded(status))) {
        cut_short = true;
        continue;
      }
      const std::string fault =
          status.ok() ? Check(problems[i], requests[i], *replies[i]) : status.ToString();
      if (!fault.empty()) {
        tally_.faults.push_back(fmt::format("{} call: {}", kKindNames[kind], fault));
        return;
      }
      tally_.values_checked += problems[i].groups * std::ssize(requests[i].ops);
      tally_.bytes += std::ssize(requests[i].a.view()->bytes());
    }
    ++(!cut_short            ? tally_.answered[kind]
       : cut == Cut::kCancel ? tally_.cancelled
                             : tally_.timed_out);
  }

  const std::string& address_;
  std::mt19937_64 random_;
  std::discrete_distribution<int> kinds_{70, 10, 8, 12};
  std::array<Clock::duration, kKindNames.size()> took_{};
  int64_t calls_ = 0;
  Tally tally_;
};

// The pool's floats, over and over.
class RepeatedPool final : public Source {
 public:
  explicit RepeatedPool(int64_t times) : Source(DType::kF32, {times * kPoolSize}), left_(times) {}

  absl::StatusOr<size_t> Read(std::span<std::byte> buffer) override {
    if (rest_.empty() && left_-- > 0) rest_ = std::as_bytes(std::span(Data().f32));
    const size_t count = std::min(buffer.size(), rest_.size());
    std::ranges::copy(rest_.first(count), buffer.begin());
    rest_ = rest_.subspan(count);
    return count;
  }

 private:
  int64_t left_;
  std::span<const std::byte> rest_;
};

}  // namespace

void Tally::Add(const Tally& other) {
  for (size_t kind = 0; kind < answered.size(); ++kind) answered[kind] += other.answered[kind];
  cancelled += other.cancelled;
  timed_out += other.timed_out;
  values_checked += other.values_checked;
  bytes += other.bytes;
  faults.insert(faults.end(), other.faults.begin(), other.faults.end());
}

Tally RunClient(const std::string& address, uint64_t seed, const std::stop_token& stop) {
  return Caller(address, seed).Run(stop);
}

absl::Status StreamGiB(const std::string& address, int64_t gib) {
  const int64_t times = (gib << 30) / (kPoolSize * int64_t{sizeof(float)});
  Exact once = 0;
  for (const int64_t value : Data().whole) once += value;
  const auto expected = static_cast<double>(once * times);
  RepeatedPool source(times);
  const absl::StatusOr<double> sum = Client::Connect(address).value().Sum(source);
  if (!sum.ok() || *sum == expected) return sum.status();
  return absl::DataLossError(fmt::format("the sum is {}, not {}", *sum, expected));
}

}  // namespace warpfold::soak
