#include "client/src/methods/stripes.h"

#include <algorithm>
#include <mutex>
#include <optional>
#include <stop_token>
#include <thread>
#include <utility>
#include <variant>

#include "client/src/methods/methods.h"
#include "client/src/requests/inputs.h"
#include "client/src/runtime/event_loop.h"
#include "client/src/wire/decoding.h"

namespace warpfold::internal {
namespace {

// Every stripe may have a state for every group, each many times the size of a result, and they
// travel twice. So stripes pay only if each has this many times more data than the results take.
constexpr int64_t kMinDataPerResultByte = 64;

bool SuitsStripes(const Request& request) {
  const auto has_state = [&](Op op) { return HasPartialState(op, request.options); };
  const auto has_rows = [](const Input* input) {
    return input->view() != nullptr && !input->view()->shape().empty();
  };
  return !std::holds_alternative<Partial>(request.output) &&
         std::ranges::all_of(request.ops, has_state) &&
         std::ranges::all_of(InputsOf(request), has_rows);
}

// How many leading axes can be made one, which needs `b` to be repeated along all of them or none.
size_t JoinableAxes(const Shape& a, const Shape& b) {
  const auto alike = std::ranges::mismatch(a, b).in2;
  const auto repeated = std::ranges::find_if(b, [](int64_t extent) { return extent != 1; });
  return std::max(alike, repeated) - b.begin();
}

// Joins the leading axes that all inputs share, so that a short axis 0 does not limit the stripes.
// No position changes, unless the grouping names axes.
Request JoinLeadingAxes(Request request) {
  if (std::holds_alternative<ByAxes>(request.grouping) || OffsetsOf(request) != nullptr) {
    return request;
  }
  const Inputs inputs = AlignedInputsOf(request);
  size_t rank = request.a.view()->shape().size();
  if (request.b) rank = JoinableAxes(request.a.view()->shape(), request.b->view()->shape());
  for (const Input* input : inputs) rank = std::min(rank, input->view()->shape().size());
  for (const Input* input : inputs) {
    const ArrayView& view = *input->view();
    const std::span<const int64_t> axes = view.shape();
    Shape shape(axes.begin() + static_cast<ptrdiff_t>(rank - 1), axes.end());
    shape[0] = core::Product(axes.first(rank));
    Within(request, input) = ArrayView(view.dtype(), std::move(shape), view.bytes());
  }
  return request;
}

Coroutine<absl::Status> ReduceStripe(Call& call, const Request& stripe, const Outline& outline,
                                     Reply& reply) {
  absl::StatusOr<Reply> outcome = co_await ReduceStreamed(call, stripe, outline);
  if (!outcome.ok()) co_return outcome.status();
  reply = *std::move(outcome);
  co_return absl::OkStatus();
}

// The data that every stripe of `whole` carries in full: the offsets, and a `b` of one row.
int64_t PreambleBytes(const Request& whole) {
  int64_t bytes = 0;
  if (const Input* offsets = OffsetsOf(whole)) bytes += std::ssize(offsets->view()->bytes());
  if (whole.b && whole.b->view()->shape()[0] == 1) bytes += std::ssize(whole.b->view()->bytes());
  return bytes;
}

// RunStripes, for stripes that all begin with the same `preamble` bytes. Progress counts them once.
absl::Status RunWithPreamble(Call& call, int count, int64_t preamble,
                             const std::function<Coroutine<absl::Status>(Call&, int)>& stripe) {
  std::stop_source stop;
  const std::stop_callback follow(call.stop(), [&stop] { stop.request_stop(); });
  std::mutex mutex;  // Guards `failure`, and the progress of `call`.
  absl::Status failure;
  const auto run = [&](int index) {
    int64_t reported = 0;
    const auto report = [&](const Progress& progress) {
      const std::lock_guard lock(mutex);
      const int64_t sent = std::max<int64_t>(progress.done_bytes - (index > 0 ? preamble : 0), 0);
      call.ReportSent(sent - std::exchange(reported, sent));
    };
    const CallOptions options = {.deadline = call.deadline(),
                                 .stop = stop.get_token(),
                                 .progress = report,
                                 .metadata = call.metadata()};
    EventQueue queue;
    Call part(call.connection(), queue.get(), options, Call::Clock::now(), index);
    const absl::Status status = queue.Run(stripe(part, index));
    if (status.ok()) return;
    {
      const std::lock_guard lock(mutex);
      failure.Update(status);
    }
    stop.request_stop();
  };
  std::vector<std::thread> threads;
  threads.reserve(count);
  for (int i = 0; i < count; ++i) threads.emplace_back(run, i);
  for (std::thread& thread : threads) thread.join();
  return failure;
}

}  // namespace

int CountStripes(const ClientOptions& options, int64_t bytes) {
  return static_cast<int>(
      std::clamp<int64_t>(bytes / options.min_stripe_bytes, 1, options.connections));
}

Interval StripeOf(int64_t length, int index, int count) {
  const auto start = [&](int i) {
    return length / count * i + std::min<int64_t>(i, length % count);
  };
  return {start(index), start(index + 1)};
}

absl::Status RunStripes(Call& call, int count,
                        const std::function<Coroutine<absl::Status>(Call&, int)>& stripe) {
  return RunWithPreamble(call, count, 0, stripe);
}

bool IsDenial(const absl::Status& status) {
  return absl::IsUnauthenticated(status) || absl::IsPermissionDenied(status);
}

bool DeservesOneConnection(const absl::Status& status, const RetryPolicy& retry) {
  if (absl::IsUnavailable(status)) return retry.max_attempts > 1;
  return !status.ok() && !absl::IsCancelled(status) && !absl::IsDeadlineExceeded(status) &&
         !IsDenial(status);
}

std::vector<Request> CutIntoStripes(const Request& request, const Outline& outline,
                                    const ClientOptions& options) {
  const int64_t bytes = DataBytes(request).value_or(0);
  const int most = CountStripes(options, bytes);
  if (most < 2 || !SuitsStripes(request)) return {};
  const std::optional<int64_t> result_bytes = ResultBytes(request, outline);
  if (!result_bytes) return {};

  const Request whole = JoinLeadingAxes(request);
  const int64_t overhead = *result_bytes * kMinDataPerResultByte + PreambleBytes(whole);
  const Shape& shape = whole.a.view()->shape();
  const int count = static_cast<int>(std::min<int64_t>({most, shape[0], bytes / overhead}));
  if (count < 2) return {};

  std::vector<Request> stripes;
  for (int i = 0; i < count; ++i) {
    const Interval rows = StripeOf(shape[0], i, count);
    Partial place = {.global_shape = shape, .origin = Shape(shape.size())};
    place.origin[0] = rows.start;
    stripes.emplace_back(CutRows(whole, rows)).output = std::move(place);
  }
  return stripes;
}

Coroutine<absl::StatusOr<Reply>> ReduceStriped(Call& call, const Request& request,
                                               const Outline& outline,
                                               const std::vector<Request>& stripes) {
  std::vector<Reply> parts(stripes.size());
  const absl::Status status =
      RunWithPreamble(call, static_cast<int>(stripes.size()),
                      PreambleBytes(JoinLeadingAxes(request)), [&](Call& part, int index) {
                        return ReduceStripe(part, stripes[index], outline, parts[index]);
                      });
  if (!status.ok()) co_return status;

  std::vector<State> states;
  states.reserve(parts.size());
  for (Reply& part : parts) states.push_back(std::move(part.state));
  MergeOutput output;
  if (const auto* store = std::get_if<Store>(&request.output)) output = *store;
  // The states are not the caller's data, so they make no progress.
  const CallOptions quiet = {
      .deadline = call.deadline(), .stop = call.stop(), .metadata = call.metadata()};
  Call merge(call.connection(), call.queue(), quiet, Call::Clock::now());
  absl::StatusOr<Reply> reply = co_await Merge(merge, states, output);
  if (!reply.ok()) co_return reply;
  Execution& execution = reply->execution;
  for (const Reply& part : parts) {
    execution.batch_size = std::max(execution.batch_size, part.execution.batch_size);
    execution.queue_seconds += part.execution.queue_seconds;
    execution.compute_seconds += part.execution.compute_seconds;
  }
  co_return CheckAnswers(std::move(reply), request, outline);
}

}  // namespace warpfold::internal
