#include "server/engine/inputs/files.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <system_error>

#include "kernels/types/status_macros.h"

namespace warpfold::engine {
namespace {

namespace fs = std::filesystem;

std::string Explain(int error) { return std::generic_category().message(error); }

int64_t Nanoseconds(const timespec& time) {
  return static_cast<int64_t>(static_cast<uint64_t>(time.tv_sec) * 1'000'000'000 + time.tv_nsec);
}

absl::Status Denied(std::string_view name, std::string_view why) {
  return absl::PermissionDeniedError(fmt::format("cannot read the file '{}': {}", name, why));
}

absl::Status LeadsOut(std::string_view name) {
  return Denied(name, "its path does not lead to a file under a data root (--data-root)");
}

absl::Status Failure(std::string_view name, int error) {
  const std::string message = fmt::format("cannot open the file '{}': {}", name, Explain(error));
  switch (error) {
    case ENOENT:
    case ENOTDIR:
    case ENAMETOOLONG:
      return absl::NotFoundError(message);
    case EMFILE:
    case ENFILE:
    case ENOMEM:
    case EAGAIN:
    case EINTR:
      return absl::UnavailableError(message);
    case EIO:
      return absl::AbortedError(message);
    case ELOOP:
      return LeadsOut(name);
    default:
      return absl::PermissionDeniedError(message);
  }
}

class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(other.Release()) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor() {
    if (number_ >= 0) close(number_);
  }

  int get() const { return number_; }
  int Release() { return std::exchange(number_, -1); }

 private:
  int number_;
};

struct Node {
  Descriptor descriptor;
  struct stat facts;
};

absl::StatusOr<Node> OpenIn(int folder, const fs::path& part, int flags, std::string_view name) {
  Node node = {Descriptor(openat(folder, part.c_str(), flags | O_NOFOLLOW | O_CLOEXEC))};
  if (node.descriptor.get() < 0 || fstat(node.descriptor.get(), &node.facts) != 0) {
    return Failure(name, errno);
  }
  if (!S_ISLNK(node.facts.st_mode)) return node;
  return LeadsOut(name);
}

// Goes down the path one part at a time and follows no link. So whatever is swapped in after the
// path was checked, what it opens lies at that very path. O_PATH looks at a device or a FIFO
// without opening it, and O_NONBLOCK covers one that is swapped in after the look.
absl::StatusOr<std::unique_ptr<File>> OpenExactly(const fs::path& path, std::string_view name) {
  Descriptor folder(-1);
  for (const fs::path& part : path.parent_path()) {  // The first is "/", which needs no folder.
    WARPFOLD_ASSIGN_OR_RETURN(Node node, OpenIn(folder.get(), part, O_PATH, name));
    folder = std::move(node.descriptor);
  }
  const fs::path last = path.has_filename() ? path.filename() : ".";
  WARPFOLD_ASSIGN_OR_RETURN(Node file, OpenIn(folder.get(), last, O_PATH, name));
  if (S_ISREG(file.facts.st_mode)) {
    WARPFOLD_ASSIGN_OR_RETURN(file,
                              OpenIn(folder.get(), last, O_RDONLY | O_NONBLOCK | O_NOCTTY, name));
  }
  if (!S_ISREG(file.facts.st_mode)) return Denied(name, "it is not a regular file");
  return std::make_unique<File>(file.descriptor.Release(), file.facts, name);
}

bool UnderAny(const std::vector<fs::path>& roots, const fs::path& path, std::string_view prefix) {
  return std::ranges::any_of(roots, [&](const fs::path& root) {
    return std::ranges::mismatch(root, path).in1 == root.end() &&
           path.lexically_relative(root).native().starts_with(prefix);
  });
}

}  // namespace

std::string Abridge(std::string_view path) {
  constexpr size_t kMaxBytes = 512;
  if (path.size() <= kMaxBytes) return std::string(path);
  path.remove_prefix(path.size() - kMaxBytes);
  while (!path.empty() && (path.front() & 0xc0) == 0x80) path.remove_prefix(1);
  return "..." + std::string(path);
}

File::File(int descriptor, const struct stat& facts, std::string_view name)
    : descriptor_(descriptor),
      size_(facts.st_size),
      write_time_ns_(Nanoseconds(facts.st_mtim)),
      change_time_ns_(Nanoseconds(facts.st_ctim)),
      name_(name) {}

File::~File() { close(descriptor_); }

absl::Status File::Expect(int64_t change_time_ns) const {
  if (change_time_ns == change_time_ns_) return absl::OkStatus();
  return absl::AbortedError(
      fmt::format("the file '{}' has changed or been replaced since the caller opened it", name_));
}

absl::Status File::CheckHasNoHeader() {
  // Each is too long for numbers to start with it by chance.
  constexpr std::array<std::pair<std::string_view, std::string_view>, 4> kSignatures = {
      {{"\x93NUMPY", ".npy"},
       {"PAR1\x15", "Parquet"},
       {"ARROW1", "Arrow"},
       {"\x89HDF\r\n", "HDF5"}}};
  std::string start(std::min<int64_t>(size_, 8), '\0');
  Read(0, std::as_writable_bytes(std::span(start)));
  for (const auto& [signature, format] : kSignatures) {
    if (!start.starts_with(signature)) continue;
    return absl::InvalidArgumentError(fmt::format(
        "the file '{}' starts with a {} header; give the offset of its elements", name_, format));
  }
  return status();
}

void File::Read(int64_t offset, std::span<std::byte> to) {
  while (!to.empty() && fault_ == 0) {
    const ssize_t got = pread(descriptor_, to.data(), to.size(), offset);
    if (got > 0) {
      to = to.subspan(got);
      offset += got;
    } else if (got == 0 || errno != EINTR) {
      fault_ = got == 0 ? kShrank : errno;
    }
  }
  std::ranges::fill(to, std::byte{0});
  if (fault_ != 0) return;
  // A write sets the time before it changes a byte, so a look after each read misses none.
  if (struct stat now = {}; fstat(descriptor_, &now) != 0) {
    fault_ = errno;
  } else if (now.st_size != size_ || Nanoseconds(now.st_mtim) != write_time_ns_) {
    fault_ = now.st_size < size_ ? kShrank : kChanged;
  }
}

absl::Status File::status() const {
  const int fault = fault_;
  if (fault == 0) return absl::OkStatus();
  return absl::AbortedError(
      fault > 0 ? fmt::format("reading the file '{}' failed: {}", name_, Explain(fault))
                : fmt::format("the file '{}' {} while it was being read", name_,
                              fault == kShrank ? "shrank" : "changed"));
}

absl::StatusOr<DataRoots> DataRoots::Create(std::span<const std::string> folders) {
  DataRoots roots;
  for (const std::string& folder : folders) {
    std::error_code error;
    const fs::path real = fs::canonical(folder, error);
    if (error || !fs::is_directory(real, error)) {
      return absl::InvalidArgumentError(fmt::format("the data root '{}' is not a folder{}", folder,
                                                    error ? ": " + error.message() : ""));
    }
    roots.real_.push_back(real);
    const fs::path given = fs::absolute(folder, error).lexically_normal();
    if (!error) roots.given_.push_back(given.has_filename() ? given : given.parent_path());
  }
  return roots;
}

DataRoots DataRoots::Within(std::string prefix) const {
  DataRoots some = *this;
  some.prefix_ = std::move(prefix);
  return some;
}

absl::StatusOr<std::unique_ptr<File>> DataRoots::Open(std::string_view path) const {
  if (empty()) {
    return absl::PermissionDeniedError("the server reads no files: it has no --data-root");
  }
  if (path.empty() || path.size() >= PATH_MAX || path.find('\0') != std::string_view::npos) {
    return absl::InvalidArgumentError(
        fmt::format("a file's path must have 1 to {} bytes, and no zero byte", PATH_MAX - 1));
  }
  const std::string name = Abridge(path);
  const fs::path asked = real_.front() / path;
  if (std::ranges::find(asked, fs::path("..")) != asked.end()) {
    return Denied(name, "a path may not have '..'");
  }
  // The first test keeps callers from having the server so much as look at other places.
  if (const fs::path plain = asked.lexically_normal();
      UnderAny(real_, plain, prefix_) || UnderAny(given_, plain, prefix_)) {
    std::error_code error;
    const fs::path real = fs::weakly_canonical(asked, error);
    // What cannot be resolved is opened as it is, which names the cause and follows no link.
    if (const fs::path& exact = error ? plain : real; UnderAny(real_, exact, prefix_)) {
      return OpenExactly(exact, name);
    }
  }
  if (prefix_.empty()) return LeadsOut(name);
  return Denied(
      name,
      fmt::format("the token may read only the files whose path below a data root starts with '{}'",
                  prefix_));
}

}  // namespace warpfold::engine
