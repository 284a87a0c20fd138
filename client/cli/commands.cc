#include "client/cli/commands.h"

#include <algorithm>
#include <charconv>
#include <chrono>
#include <condition_variable>
#include <cstdlib>
#include <memory>
#include <mutex>
#include <thread>
#include <type_traits>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "client/cli/output.h"
#include "client/cli/private_server.h"
#include "client/cli/result_file.h"
#include "client/formats/array_file.h"
#include "client/formats/file_source.h"
#include "client/src/status.h"
#include "warpfold/client.h"

namespace warpfold::cli {
namespace {

using internal::Invalid;

// CLI11 reads 010 as octal, and rounds a double twice on its way through long double.
template <typename T>
absl::StatusOr<T> ParseNumber(std::string_view flag, std::string_view text) {
  T value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error == std::errc() && end == text.data() + text.size()) return value;
  return Invalid("{} takes {}, not '{}'", flag,
                 std::is_integral_v<T> ? "whole numbers" : "a number", text);
}

std::vector<std::string> SplitList(const std::string& text) {
  std::vector<std::string> items = absl::StrSplit(text, ',', absl::SkipWhitespace());
  for (std::string& item : items) absl::StripAsciiWhitespace(&item);
  return items;
}

absl::StatusOr<std::vector<int64_t>> ParseIntegers(std::string_view flag, const std::string& text) {
  std::vector<int64_t> numbers;
  for (const std::string& item : SplitList(text)) {
    WARPFOLD_TRY_ASSIGN(numbers.emplace_back(), ParseNumber<int64_t>(flag, item));
  }
  return numbers;
}

// An operation named twice counts once, since it is a key of the JSON output.
absl::StatusOr<std::vector<Op>> ParseOps(const std::string& text) {
  std::vector<Op> ops;
  for (const std::string& name : SplitList(text)) {
    WARPFOLD_TRY_ASSIGN(const Op op, ParseOp(name));
    if (std::ranges::count(ops, op) == 0) ops.push_back(op);
  }
  return ops;
}

absl::StatusOr<NanPolicy> ParseNanPolicy(const std::string& text) {
  if (text == "propagate") return NanPolicy::kPropagate;
  if (text == "skip") return NanPolicy::kSkip;
  if (text == "error") return NanPolicy::kError;
  return Invalid("--nan takes propagate, skip or error, not '{}'", text);
}

absl::StatusOr<Options> ParseOptions(const ReduceFlags& flags) {
  Options options = {.as_float = flags.as_float, .equal_nan = flags.equal_nan};
  WARPFOLD_TRY_ASSIGN(options.nan, ParseNanPolicy(flags.nan));
  WARPFOLD_TRY_ASSIGN(options.ddof, ParseNumber<int64_t>("--ddof", flags.ddof));
  WARPFOLD_TRY_ASSIGN(options.rtol, ParseNumber<double>("--rtol", flags.rtol));
  WARPFOLD_TRY_ASSIGN(options.atol, ParseNumber<double>("--atol", flags.atol));
  return options;
}

absl::StatusOr<std::optional<formats::RawLayout>> ParseRawLayout(const ReduceFlags& flags) {
  if (!flags.dtype) {
    if (flags.shape) return Invalid("--shape describes raw binary, so it needs --dtype");
    return std::nullopt;
  }
  WARPFOLD_TRY_ASSIGN(const DType dtype, ParseDType(*flags.dtype));
  formats::RawLayout raw = {.dtype = dtype};
  if (flags.shape) {
    WARPFOLD_TRY_ASSIGN(raw.shape, ParseIntegers("--shape", *flags.shape));
  }
  return raw;
}

absl::Status CheckOneGrouping(const ReduceFlags& flags) {
  std::vector<std::string_view> given;
  if (flags.axis) given.emplace_back("--axis");
  if (flags.block) given.emplace_back("--block");
  if (flags.offsets) given.emplace_back("--offsets");
  if (flags.keys) given.emplace_back("--keys");
  if (given.size() > 1)
    return Invalid("{} and {} exclude each other: give one grouping", given[0], given[1]);
  if (flags.groups && !flags.keys)
    return Invalid("--groups counts the groups of keys, so it needs --keys");
  return absl::OkStatus();
}

// The arrays, then the offsets or the keys.
std::vector<std::string> InputNames(const ReduceFlags& flags) {
  std::vector<std::string> names = flags.inputs;
  if (flags.offsets) names.push_back(*flags.offsets);
  if (flags.keys) names.push_back(*flags.keys);
  return names;
}

// `last` is the last of those inputs. Keys that must be read twice may be put in its place.
absl::StatusOr<Grouping> MakeGrouping(const ReduceFlags& flags, std::unique_ptr<Source>& last) {
  if (flags.axis) {
    WARPFOLD_TRY_ASSIGN(std::vector<int64_t> axes, ParseIntegers("--axis", *flags.axis));
    if (axes.empty()) return absl::InvalidArgumentError("--axis needs at least one axis");
    return ByAxes{std::move(axes)};
  }
  if (flags.block) {
    WARPFOLD_TRY_ASSIGN(const int64_t size, ParseNumber<int64_t>("--block", *flags.block));
    return ByBlock{size};
  }
  if (flags.offsets) return ByOffsets{*last};
  if (!flags.keys) return Grouping();
  if (flags.groups) {
    WARPFOLD_TRY_ASSIGN(const int64_t groups, ParseNumber<int64_t>("--groups", *flags.groups));
    return ByKeys{*last, groups};
  }
  WARPFOLD_TRY_ASSIGN(last, formats::MakeRewindable(std::move(last)));
  return ByKeys{*last};
}

absl::StatusOr<CallOptions> ParseCallOptions(const CommonFlags& common) {
  if (!common.timeout) return CallOptions{};
  WARPFOLD_TRY_ASSIGN(const double seconds, ParseNumber<double>("--timeout", *common.timeout));
  if (!(seconds > 0)) return Invalid("--timeout must be above 0, not {}", *common.timeout);
  constexpr double kAsGoodAsForever = 1e9;
  return CallOptions{.deadline =
                         std::chrono::system_clock::now() +
                         std::chrono::duration_cast<std::chrono::microseconds>(
                             std::chrono::duration<double>(std::min(seconds, kAsGoodAsForever)))};
}

// A deadline does not interrupt a read from a stalled pipe, nor a write to a frozen server. While
// the returned thread lives, it ends the process shortly after the deadline.
std::jthread StartWatchdog(const CallOptions& call) {
  if (!call.deadline) return {};
  return std::jthread(
      [end = *call.deadline + std::chrono::seconds(1)](const std::stop_token& stop) {
        std::mutex mutex;
        std::unique_lock lock(mutex);
        std::condition_variable_any().wait_until(lock, stop, end, [] { return false; });
        if (stop.stop_requested()) return;
        std::_Exit(ReportError(
            absl::DeadlineExceededError("DEADLINE_EXCEEDED: an input or the server has stalled")));
      });
}

std::optional<std::string> GivenAddress(const CommonFlags& common) {
  return FlagOrVariable(common.server, "WARPFOLD_SERVER");
}

Style StyleOf(const CommonFlags& common) { return common.json ? Style::kJson : Style::kTable; }

bool IsInputFault(const absl::Status& status) {
  return absl::IsInvalidArgument(status) || absl::IsOutOfRange(status) ||
         absl::IsResourceExhausted(status);
}

// The server that a command talks to, and the options of its calls.
class Target {
 public:
  // Uses the given address, or else the default one.
  static absl::StatusOr<Target> Shared(const CommonFlags& common, CallOptions options) {
    const std::string address = GivenAddress(common).value_or(std::string(kDefaultAddress));
    WARPFOLD_TRY_ASSIGN(const ClientOptions credentials, ReadCredentials(common.credentials));
    WARPFOLD_TRY_ASSIGN(Client client, Client::Connect(address, credentials));
    return Target("server at " + address, nullptr, std::move(client), std::move(options));
  }

  static absl::StatusOr<Target> Private(const std::string& backend, CallOptions options) {
    WARPFOLD_TRY_ASSIGN(std::unique_ptr<PrivateServer> server,
                        PrivateServer::Start({.backend = backend, .deadline = options.deadline}));
    // Nothing would start it again.
    WARPFOLD_TRY_ASSIGN(Client client,
                        Client::Connect(server->address(), {.retry = {.max_attempts = 1}}));
    return Target("private server", std::move(server), std::move(client), std::move(options));
  }

  const Client& client() const { return client_; }
  const CallOptions& options() const { return options_; }

  // Names the server in an error that is its fault.
  absl::Status Explain(const absl::Status& status) const {
    if (status.ok() || IsInputFault(status)) return status;
    const std::string log = server_ ? server_->Log() : "";
    return {status.code(),
            fmt::format("{}: {}: {}{}{}", name_, absl::StatusCodeToString(status.code()),
                        std::string(status.message()), log.empty() ? "" : "; ", log)};
  }

 private:
  Target(std::string name, std::unique_ptr<PrivateServer> server, Client client,
         CallOptions options)
      : name_(std::move(name)),
        server_(std::move(server)),
        client_(std::move(client)),
        options_(std::move(options)) {}

  std::string name_;
  std::unique_ptr<PrivateServer> server_;
  Client client_;
  CallOptions options_;
};

// The server and the watchdog are gone when it returns, since output may wait long for its reader.
absl::StatusOr<Reply> Compute(const CommonFlags& common, const ReduceFlags& flags) {
  WARPFOLD_TRY_ASSIGN(const CallOptions call, ParseCallOptions(common));
  const std::jthread watchdog = StartWatchdog(call);
  WARPFOLD_TRY_ASSIGN(std::vector<Op> ops, ParseOps(flags.ops));
  WARPFOLD_TRY_ASSIGN(const Options options, ParseOptions(flags));
  WARPFOLD_TRY_ASSIGN(const std::optional<formats::RawLayout> raw, ParseRawLayout(flags));
  const bool shared = GivenAddress(common).has_value();
  if (const std::string& name = flags.backend;
      !name.empty() && name != "auto" && name != "cuda" && name != "cpu") {
    return Invalid("--backend takes auto, cuda or cpu, not '{}'", name);
  }
  if (shared && !flags.backend.empty()) {
    return Invalid("--backend is for the private server, but --server or WARPFOLD_SERVER is set");
  }
  if (flags.inputs.empty() || flags.inputs.size() > 2) {
    return Invalid("reduce takes one or two arrays, not {}", flags.inputs.size());
  }
  WARPFOLD_TRY(CheckOneGrouping(flags));
  if (flags.output) WARPFOLD_TRY(CheckResultFile(*flags.output, ops));

  WARPFOLD_TRY_ASSIGN(auto sources, formats::OpenInputs(InputNames(flags), raw));
  WARPFOLD_TRY_ASSIGN(Grouping grouping, MakeGrouping(flags, sources.back()));
  Request request = {
      .ops = std::move(ops), .a = *sources[0], .grouping = std::move(grouping), .options = options};
  if (flags.inputs.size() == 2) request.b = *sources[1];
  WARPFOLD_TRY(Validate(request));

  WARPFOLD_TRY_ASSIGN(const Target target,
                      shared ? Target::Shared(common, call) : Target::Private(flags.backend, call));
  absl::StatusOr<Reply> reply = target.client().Reduce(request, target.options());
  WARPFOLD_TRY(target.Explain(reply.status()));
  return reply;
}

}  // namespace

absl::Status RunReduce(const CommonFlags& common, const ReduceFlags& flags) {
  WARPFOLD_TRY_ASSIGN(const Reply reply, Compute(common, flags));
  if (flags.output) WARPFOLD_TRY(WriteResultFile(*flags.output, reply.results));
  if (flags.output && !common.json) return absl::OkStatus();
  Printer printer(Print);
  const bool abbreviated = PrintReply(reply, StyleOf(common), TerminalWidth(), printer);
  WARPFOLD_TRY(printer.Flush());
  if (abbreviated)
    PrintMessage("some values are left out; for all, use -o FILE.npy, --json or a pipe");
  return absl::OkStatus();
}

absl::Status RunInfo(const CommonFlags& common) {
  WARPFOLD_TRY_ASSIGN(const CallOptions call, ParseCallOptions(common));
  const std::jthread watchdog = StartWatchdog(call);
  WARPFOLD_TRY_ASSIGN(const Target target, Target::Shared(common, call));
  const absl::StatusOr<ServerInfo> info = target.client().GetServerInfo(target.options());
  WARPFOLD_TRY(target.Explain(info.status()));
  return Print(FormatInfo(*info, StyleOf(common)));
}

absl::Status RunHealth(const CommonFlags& common) {
  WARPFOLD_TRY_ASSIGN(const CallOptions call, ParseCallOptions(common));
  const std::jthread watchdog = StartWatchdog(call);
  WARPFOLD_TRY_ASSIGN(const Target target, Target::Shared(common, call));
  WARPFOLD_TRY(target.Explain(target.client().CheckHealth(target.options())));
  return Print(FormatHealthy(StyleOf(common)));
}

int ReportError(const absl::Status& error) {
  PrintMessage(std::string(error.message()));
  return IsInputFault(error) ? 2 : 3;
}

}  // namespace warpfold::cli
