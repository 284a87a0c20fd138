#include "server/rpc/metrics.h"

#include <prometheus/counter.h>
#include <prometheus/histogram.h>
#include <prometheus/metric_family.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

#include <array>
#include <vector>

#include "server/version.h"

namespace warpfold::rpc {
namespace {

using prometheus::Counter;
using prometheus::Histogram;

// In the order of the enum.
constexpr auto kMethods = std::to_array({"Reduce", "ReduceBatch", "ReduceStream", "Merge",
                                         "PutArray", "GetArray", "ListArrays", "DeleteArray",
                                         "PutTable", "GetTable", "QueryTable", "GetServerInfo"});
constexpr size_t kCodes = static_cast<size_t>(absl::StatusCode::kUnauthenticated) + 1;

struct MethodSeries {
  std::array<Counter*, kCodes> calls;
  Histogram* seconds;
  Counter* received;
  Counter* sent;
};

}  // namespace

const char* NameOf(Method method) { return kMethods[static_cast<size_t>(method)]; }

struct Metrics::Series {
  MethodSeries& of(Method method) { return methods[static_cast<size_t>(method)]; }

  prometheus::Registry registry;
  std::array<MethodSeries, kMethods.size()> methods;
  Histogram* batch_size;
  Counter* queue_seconds;
  Counter* compute_seconds;
};

Metrics::Metrics(const engine::Engine& engine)
    : engine_(engine), series_(std::make_unique<Series>()) {
  const auto counter = [this](const char* name, const char* help) -> auto& {
    return prometheus::BuildCounter().Name(name).Help(help).Register(series_->registry);
  };
  const auto histogram = [this](const char* name, const char* help) -> auto& {
    return prometheus::BuildHistogram().Name(name).Help(help).Register(series_->registry);
  };
  auto& calls = counter("warpfold_calls_total", "Calls that have ended.");
  auto& seconds =
      histogram("warpfold_call_seconds", "Time from a call's arrival to its last reply.");
  auto& received = counter("warpfold_received_bytes_total", "Bytes of the messages of calls.");
  auto& sent = counter("warpfold_sent_bytes_total", "Bytes of the replies to calls.");
  const Histogram::BucketBoundaries times = {1e-5, 3e-5, 1e-4, 3e-4, 1e-3, 3e-3, 0.01, 0.03,
                                             0.1,  0.3,  1,    3,    10,   30,   100};
  for (size_t i = 0; i < kMethods.size(); ++i) {
    const prometheus::Labels labels = {{"method", kMethods[i]}};
    MethodSeries& method = series_->methods[i];
    method = {.seconds = &seconds.Add(labels, times),
              .received = &received.Add(labels),
              .sent = &sent.Add(labels)};
    for (size_t code = 0; code < kCodes; ++code) {
      const std::string name = absl::StatusCodeToString(static_cast<absl::StatusCode>(code));
      method.calls[code] = &calls.Add({{"method", kMethods[i]}, {"code", name}});
    }
  }
  series_->batch_size =
      &histogram("warpfold_batch_size",
                 "For each call, the most requests that ran together with it.")
           .Add({}, Histogram::BucketBoundaries{1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024});
  series_->queue_seconds =
      &counter("warpfold_queue_seconds_total", "Time that calls waited for a stream.").Add({});
  series_->compute_seconds =
      &counter("warpfold_compute_seconds_total", "Time that calls spent on a stream.").Add({});
}

Metrics::~Metrics() = default;

void Metrics::CountCall(Method method, absl::StatusCode code, std::chrono::duration<double> time,
                        const engine::Execution& execution) {
  series_->of(method).calls.at(static_cast<size_t>(code))->Increment();
  series_->of(method).seconds->Observe(time.count());
  if (execution.batch_size == 0) return;
  series_->batch_size->Observe(static_cast<double>(execution.batch_size));
  series_->queue_seconds->Increment(execution.queued.count());
  series_->compute_seconds->Increment(execution.computing.count());
}

void Metrics::CountReceived(Method method, int64_t bytes) {
  series_->of(method).received->Increment(static_cast<double>(bytes));
}

void Metrics::CountSent(Method method, int64_t bytes) {
  series_->of(method).sent->Increment(static_cast<double>(bytes));
}

std::string Metrics::Render(const Usage& usage, bool serving) const {
  std::vector<prometheus::MetricFamily> families = series_->registry.Collect();
  const auto gauge = [&](const char* name, const char* help, int64_t value) -> auto& {
    families.push_back({.name = name, .help = help, .type = prometheus::MetricType::Gauge});
    prometheus::ClientMetric& metric = families.back().metric.emplace_back();
    metric.gauge.value = static_cast<double>(value);
    return metric;
  };
  const core::BackendInfo& backend = engine_.backend();
  gauge("warpfold_info", "The server's version and back end.", 1).label = {
      {.name = "backend", .value = backend.name}, {.name = "version", .value = kVersion}};
  gauge("warpfold_serving", "1 while the server takes calls.", serving ? 1 : 0);
  gauge("warpfold_active_calls", "Calls that are open.", usage.calls);
  gauge("warpfold_bytes_in_flight", "Bytes held or reserved for messages.", usage.bytes);
  gauge("warpfold_queue_depth", "Calls and chunks that wait for a stream.",
        engine_.scheduler().queued());
  gauge("warpfold_streams", "Streams in the pool.", engine_.scheduler().workers());
  gauge("warpfold_busy_streams", "Streams that are running work.", engine_.scheduler().busy());
  gauge("warpfold_pinned_bytes", "Pinned memory of all streams.",
        engine_.scheduler().workers() * backend.pinned_bytes_per_worker);
  gauge("warpfold_memory_limit_bytes", "Memory for requests.", engine_.budget().limit());
  gauge("warpfold_memory_leased_bytes", "Memory that requests hold.", engine_.budget().used());
  const engine::ArrayStore& store = engine_.store();
  gauge("warpfold_store_limit_bytes", "The quota of the resident arrays.", store.options().bytes);
  gauge("warpfold_store_used_bytes", "How much of the quota is in use.", store.used_bytes());
  gauge("warpfold_store_arrays", "Resident arrays.", store.size());
  gauge("warpfold_store_uploads", "Striped uploads under way.", engine_.uploads().size());
  gauge("warpfold_device_memory_bytes", "The GPU's memory.", backend.memory_bytes);
  gauge("warpfold_device_memory_used_bytes", "The GPU's memory in use, by any process.",
        engine_.scheduler().device_bytes_in_use());
  return prometheus::TextSerializer().Serialize(families);
}

}  // namespace warpfold::rpc
