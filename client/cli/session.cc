#include "client/cli/session.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <csignal>
#include <cstdlib>
#include <map>
#include <mutex>
#include <utility>
#include <vector>

#include "client/cli/exit_status.h"
#include "client/cli/output/progress.h"
#include "client/cli/output/terminal.h"
#include "client/cli/threads.h"
#include "client/formats/arrays/file_source.h"
#include "client/formats/io/source.h"
#include "client/src/status.h"
#include "kernels/types/names.h"
#include "kernels/types/sizes.h"

namespace warpfold::cli {
namespace {

using internal::Invalid;
using ArraysByFile = std::map<std::shared_ptr<formats::File>, std::vector<InputArray*>>;
using Time = std::chrono::system_clock::time_point;

absl::StatusOr<Time> ParseDeadline(const std::string& timeout) {
  constexpr double kAsGoodAsForever = 1e9;
  WARPFOLD_ASSIGN_OR_RETURN(const double seconds, ParseSeconds("--timeout", timeout));
  return std::chrono::system_clock::now() +
         std::chrono::duration_cast<std::chrono::microseconds>(
             std::chrono::duration<double>(std::min(seconds, kAsGoodAsForever)));
}

// A deadline does not interrupt a read from a stalled pipe, nor a write to a frozen server. While
// the returned thread lives, it ends the process shortly after the deadline.
std::jthread StartWatchdog(Time deadline) {
  return std::jthread([end = deadline + std::chrono::seconds(1)](const std::stop_token& stop) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any().wait_until(lock, stop, end, [] { return false; });
    if (stop.stop_requested()) return;
    std::_Exit(ReportError(
        absl::DeadlineExceededError("DEADLINE_EXCEEDED: an input or the server has stalled")));
  });
}

// What must be sent or read of an input. Absent if it does not know its length.
std::optional<int64_t> BytesOf(const Input& input) {
  if (input.view() != nullptr) return std::ssize(input.view()->bytes());
  if (input.file() != nullptr) return input.file()->length;
  if (input.source() == nullptr) return 0;
  const absl::StatusOr<int64_t> bytes = ByteSize(input.source()->dtype(), input.source()->shape());
  return bytes.ok() ? std::optional(*bytes) : std::nullopt;
}

// Without `with_files`, only those that the command must send.
int64_t BytesOf(const Request& request, bool with_files) {
  const auto bytes = [with_files](const Input& input) {
    return with_files || input.file() == nullptr ? BytesOf(input).value_or(0) : 0;
  };
  return core::SaturatingSum(bytes(request.a), request.b ? bytes(*request.b) : 0);
}

// Requests that travel as one batch.
struct Slice {
  std::span<const Request> requests;
  int64_t bytes = 0;
};

std::vector<Slice> CutIntoSlices(std::span<const Request> requests, int64_t most_bytes,
                                 bool with_files) {
  std::vector<Slice> slices;
  while (!requests.empty()) {
    size_t count = 1;
    int64_t bytes = BytesOf(requests[0], with_files);
    while (count < requests.size() && BytesOf(requests[count], with_files) <= most_bytes - bytes) {
      bytes += BytesOf(requests[count++], with_files);
    }
    slices.push_back({requests.first(count), bytes});
    requests = requests.subspan(count);
  }
  return slices;
}

// Whether the CPU back end would be done before a GPU had started. On an H100 host the start took
// 0.4 s, in which each core described 180 MB of bf16, or all of them found the median of about as
// much.
bool IsTooSmallForGpu(int64_t bytes, Session::Work work) {
  constexpr int64_t kLightBytesPerCore = 128 << 20;
  constexpr int64_t kHeavyBytes = 64 << 20;
  return bytes <=
         (work == Session::Work::kLight ? kLightBytesPerCore * UsableCores() : kHeavyBytes);
}

std::optional<int64_t> TotalBytes(std::span<InputArray* const> arrays) {
  int64_t total = 0;
  for (const InputArray* array : arrays) {
    const std::optional<int64_t> bytes = BytesOf(array->input());
    if (!bytes || __builtin_add_overflow(total, *bytes, &total)) return std::nullopt;
  }
  return total;
}

// The arrays that are still streamed though a file holds their bytes, by file.
ArraysByFile ByFile(std::span<InputArray* const> arrays) {
  ArraysByFile files;
  for (InputArray* array : arrays) {
    if (array->input().source() == nullptr || !array->range()) continue;
    if (array->range()->length > 0) files[array->range()->file].push_back(array);
  }
  return files;
}

int64_t EndOf(std::span<InputArray* const> in_one_file) {
  int64_t end = 0;
  for (const InputArray* array : in_one_file) {
    end = std::max(end, array->range()->offset + array->range()->length);
  }
  return end;
}

class FileSink final : public Sink {
 public:
  explicit FileSink(formats::File& file) : file_(file) {}

  absl::Status Begin(const ArrayInfo& info) override {
    array_ = {.dtype = info.dtype, .shape = info.shape};
    return absl::OkStatus();
  }
  absl::Status Write(std::span<const std::byte> bytes) override { return file_.Append(bytes); }

  const formats::StoredArray& array() const { return array_; }

 private:
  formats::File& file_;
  formats::StoredArray array_;
};

void ReportShrunkenFile(int /*signal*/) {
  constexpr std::string_view kMessage =
      "warpfold: an input was truncated while it was being read\n";
  EraseStatusLine();
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, kMessage.data(), kMessage.size());
  std::_Exit(static_cast<int>(ExitStatus::kInputFault));
}

}  // namespace

absl::StatusOr<std::unique_ptr<Session>> Session::Begin(const Flags& flags) {
  std::unique_ptr<Session> session(new Session(flags));
  session->address_ = FlagOrVariable(flags.server, "WARPFOLD_SERVER");
  if (const std::string name = flags.backend.value_or("auto");
      name != "auto" && name != "cuda" && name != "cpu") {
    return Invalid("--backend takes auto, cuda or cpu, not '{}'", name);
  }
  constexpr int kMostConnections = 64;
  WARPFOLD_ASSIGN_OR_RETURN(const int64_t connections,
                            ParseInteger("--connections", flags.connections.value_or("1")));
  if (connections < 1 || connections > kMostConnections) {
    return Invalid("--connections takes 1 to {}, not {}", kMostConnections, connections);
  }
  session->connections_ = static_cast<int>(connections);
  session->options_.stop = session->stop_.get_token();
  session->options_.progress = [&self = *session](const Progress& progress) {
    self.sent_bytes_ = progress.done_bytes;
    self.StopIfMappedFilesChange();
  };
  if (flags.timeout) {
    WARPFOLD_ASSIGN_OR_RETURN(session->options_.deadline, ParseDeadline(*flags.timeout));
    session->watchdog_ = StartWatchdog(*session->options_.deadline);
  }
  return session;
}

absl::Status Session::Connect(Server server, std::span<InputArray* const> arrays, Work work) {
  const auto is_resident = [](const InputArray* array) { return array->input().resident(); };
  const bool shared =
      server == Server::kShared || address_ || std::ranges::any_of(arrays, is_resident);
  WARPFOLD_RETURN_IF_ERROR(shared ? ConnectShared() : ConnectPrivate(arrays, work));
  for (InputArray* array : arrays) {
    if (!is_resident(array)) continue;
    WARPFOLD_ASSIGN_OR_RETURN(const ArrayInfo info, FindResident(array->input().resident()->name));
    array->Describe(info);
  }
  if (!shared || flags_.server_reads) WARPFOLD_RETURN_IF_ERROR(OfferFiles(arrays));
  if (shared && connections_ > 1) MapFiles(arrays);
  if (!arrays.empty()) ShowProgressOf(TotalBytes(arrays));
  return absl::OkStatus();
}

absl::Status Session::ConnectForTable(const std::string& unused_name, int64_t file_bytes) {
  if (address_) {
    WARPFOLD_RETURN_IF_ERROR(ConnectShared());
    // A deletion needs the same rights as a put.
    const absl::Status probe = client_->DeleteArray(unused_name, options_);
    if (!absl::IsPermissionDenied(probe))
      return absl::IsNotFound(probe) ? absl::OkStatus() : Explain(probe);
    PrintMessage(fmt::format("using a private server, since the {} will not hold the file: {}",
                             server_name_, std::string(probe.message())));
  }
  return StartPrivate({.store_mib = std::nullopt}, file_bytes, Work::kHeavy);
}

absl::Status Session::ConnectShared() {
  const std::string address = address_.value_or(std::string(kDefaultAddress));
  if (flags_.backend) {
    return Invalid("--backend is for the private server, but this command uses the one at {}",
                   address);
  }
  server_name_ = "server at " + address;
  WARPFOLD_ASSIGN_OR_RETURN(ClientOptions options, ReadCredentials(flags_.credentials));
  options.connections = connections_;
  WARPFOLD_ASSIGN_OR_RETURN(client_, Client::Connect(address, options));
  return absl::OkStatus();
}

absl::Status Session::ConnectPrivate(std::span<InputArray* const> arrays, Work work) {
  // The server keeps each root open. Files in further folders are streamed.
  constexpr size_t kMostRoots = 64;
  // A worker reads a file at the speed of one core, and takes some milliseconds to start. With more
  // than this many, the bus to a GPU is the limit.
  constexpr int kMostReaders = 11;
  constexpr int64_t kBytesPerReader = 32 << 20;
  const std::optional<int64_t> bytes = TotalBytes(arrays);
  const auto readers = static_cast<int>(std::clamp<int64_t>(bytes.value_or(0) / kBytesPerReader, 1,
                                                            std::min(UsableCores(), kMostReaders)));
  PrivateServer::Options options = {.readers = readers, .one_gpu_queue = work == Work::kLight};
  for (const auto& [file, in_file] : ByFile(arrays)) {
    if (options.data_roots.size() == kMostRoots) break;
    const std::string& path = *file->real_path();
    options.data_roots.insert(path.substr(0, std::max<size_t>(path.rfind('/'), 1)));
  }
  return StartPrivate(std::move(options), bytes, work);
}

absl::Status Session::StartPrivate(PrivateServer::Options options, std::optional<int64_t> bytes,
                                   Work work) {
  options.backend = FlagOrVariable(flags_.backend, "WARPFOLD_BACKEND").value_or("auto");
  if (options.backend == "auto" && bytes && IsTooSmallForGpu(*bytes, work)) options.backend = "cpu";
  options.deadline = options_.deadline;
  server_name_ = "private server";
  WARPFOLD_ASSIGN_OR_RETURN(server_, PrivateServer::Start(options));
  // Nothing would start it again.
  const ClientOptions once = {.retry = {.max_attempts = 1}};
  WARPFOLD_ASSIGN_OR_RETURN(client_, Client::Connect(server_->address(), once));
  for (int i = 1; i < options.readers; ++i) {
    WARPFOLD_ASSIGN_OR_RETURN(Client client, Client::Connect(server_->address(), once));
    more_clients_.push_back(std::move(client));
  }
  return absl::OkStatus();
}

// It tries the last byte of each file first. To fall back after a real call had failed would be too
// late for an input from a pipe.
absl::Status Session::OfferFiles(std::span<InputArray* const> arrays) const {
  const ArraysByFile files = ByFile(arrays);
  std::vector<Request> probes;
  probes.reserve(files.size());
  for (const auto& [file, in_file] : files) {
    const ServerFile byte = {.path = *file->real_path(),
                             .dtype = DType::kU8,
                             .shape = {1},
                             .offset = EndOf(in_file) - 1,
                             .change_time_ns = file->change_time_ns()};
    probes.push_back({.ops = {Op::kSum}, .a = byte});
  }
  const BatchReply replies = client_->ReduceBatch(probes, {.deadline = options_.deadline});
  auto reply = replies.begin();
  for (const auto& [file, in_file] : files) {
    const absl::Status& status = (reply++)->status();
    if (status.ok()) {
      for (InputArray* array : in_file) array->LetServerRead();
    } else if (absl::IsUnavailable(status) || absl::IsUnauthenticated(status) ||
               absl::IsDeadlineExceeded(status)) {
      return Explain(status);
    } else if (!server_) {
      PrintMessage(fmt::format("sending {}, since the server cannot read it: {}",
                               *file->real_path(), std::string(status.message())));
    }
  }
  return absl::OkStatus();
}

// Only arrays in memory are cut into stripes. A file that cannot be mapped stays streamed.
void Session::MapFiles(std::span<InputArray* const> arrays) {
  std::signal(SIGBUS, ReportShrunkenFile);
  for (const auto& [file, in_file] : ByFile(arrays)) {
    const absl::StatusOr<std::shared_ptr<const std::byte>> mapping = file->Map(*file->size());
    if (!mapping.ok()) continue;
    mapped_.push_back(file);
    for (InputArray* array : in_file) array->UseMapping(*mapping);
  }
}

absl::Status Session::CheckMappedFiles() const {
  for (const std::shared_ptr<formats::File>& file : mapped_) {
    WARPFOLD_RETURN_IF_ERROR(formats::Labelled(*file->real_path(), file->CheckUnchanged()));
  }
  return absl::OkStatus();
}

// The call is stopped before its end, so that nothing is stored from a file that has changed.
void Session::StopIfMappedFilesChange() {
  if (!CheckMappedFiles().ok()) stop_.request_stop();
}

void Session::ShowProgressOf(std::optional<int64_t> total_bytes) {
  earlier_bytes_ = -BytesReadByServer();
  progress_ = ShowProgress([this] { return earlier_bytes_ + sent_bytes_ + BytesReadByServer(); },
                           total_bytes);
}

absl::Status Session::Explain(const absl::Status& status) const {
  WARPFOLD_RETURN_IF_ERROR(CheckMappedFiles());
  if (status.ok() || IsInputFault(status)) return status;
  const std::string log = server_ ? server_->Log() : "";
  return {status.code(),
          fmt::format("{}: {}: {}{}{}", server_name_, absl::StatusCodeToString(status.code()),
                      std::string(status.message()), log.empty() ? "" : "; ", log)};
}

absl::StatusOr<ArrayInfo> Session::FindResident(const std::string& name) const {
  absl::StatusOr<ArrayInfo> info = client_->GetArrayInfo(name, options_);
  if (info.ok()) return info;
  return Explain(SuggestOtherName(name, info.status()));
}

absl::Status Session::SuggestOtherName(const std::string& name, const absl::Status& status) const {
  if (!absl::IsNotFound(status)) return status;
  const absl::StatusOr<ArrayList> list = client_->ListArrays("", options_);
  if (!list.ok()) return status;
  constexpr size_t kNamesListed = 20;
  std::vector<std::string_view> names;
  for (const ArrayInfo& array : list->arrays) names.push_back(array.name);
  for (const TableInfo& table : list->tables) names.push_back(table.name);
  return absl::NotFoundError(fmt::format("{}; {}", std::string(status.message()),
                                         names.empty()
                                             ? "it holds none: see warpfold put --help"
                                             : core::SuggestName(name, names, kNamesListed)));
}

absl::Status Session::Download(InputArray& array) const {
  if (array.source() != nullptr) return absl::OkStatus();
  const std::string& name = array.input().resident()->name;
  WARPFOLD_ASSIGN_OR_RETURN(std::shared_ptr<formats::File> file, formats::File::Temporary());
  FileSink sink(*file);
  WARPFOLD_RETURN_IF_ERROR(Explain(client_->GetArray(name, sink, options_)));
  if (sink.array().shape != array.shape() || *sink.array().dtype != array.dtype())
    return absl::AbortedError(fmt::format("@{} was replaced while it was being read", name));
  WARPFOLD_ASSIGN_OR_RETURN(
      std::unique_ptr<Source> copy,
      formats::MakeFileSource(std::move(file), sink.array(), std::nullopt, "@" + name));
  array.KeepCopy(std::move(copy));
  return absl::OkStatus();
}

absl::StatusOr<BatchReply> Session::ReduceAll(std::span<const Request> requests) {
  // For a shared server, a slice is a step of progress. A private one tells how much it has read,
  // so there a slice is a share of the sending, and the files that it reads itself add nothing.
  const std::vector<Slice> slices =
      server_ ? CutIntoSlices(requests, 16 << 20, false) : CutIntoSlices(requests, 256 << 20, true);
  // Requests that hold their whole input take turns, so that they do not compete for memory.
  const bool take_turns = std::ranges::any_of(requests, [](const Request& request) {
    return !std::ranges::all_of(request.ops,
                                [&](Op op) { return HasPartialState(op, request.options); });
  });
  BatchReply replies(requests.size());
  const auto reduce = [&](size_t index, int thread) {
    const Slice& slice = slices[index];
    int64_t counted = 0;
    const auto count_up_to = [&](int64_t bytes) {
      sent_bytes_ += bytes - std::exchange(counted, bytes);
    };
    CallOptions options = options_;
    options.progress = [&](const Progress& progress) {
      count_up_to(progress.done_bytes);
      StopIfMappedFilesChange();
    };
    const Client& client = thread == 0 ? *client_ : more_clients_[thread - 1];
    auto place = replies.begin() + (slice.requests.data() - requests.data());
    for (absl::StatusOr<Reply>& reply : client.ReduceBatch(slice.requests, options)) {
      if (!reply.ok() && !IsInputFault(reply.status())) return Explain(reply.status());
      *place++ = std::move(reply);
    }
    count_up_to(slice.bytes);
    return CheckMappedFiles();
  };
  const int threads = take_turns ? 1 : 1 + static_cast<int>(more_clients_.size());
  WARPFOLD_RETURN_IF_ERROR(ForEach(slices.size(), threads, reduce));
  return replies;
}

}  // namespace warpfold::cli
