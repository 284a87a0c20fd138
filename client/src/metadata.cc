#include "client/src/metadata.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <string>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "client/src/status.h"

namespace warpfold::internal {
namespace {

// A server takes 8 KiB of headers. This leaves room for the longest token and for gRPC's own.
constexpr size_t kMaxBytes = 3072;
// What HTTP/2 counts for a header beside its text.
constexpr size_t kEntryBytes = 32;

// gRPC writes or interprets these itself, or HTTP/2 forbids them.
constexpr auto kReservedKeys = std::to_array<std::string_view>(
    {"connection", "content-length", "content-type", "grpclb_client_stats", "host", "keep-alive",
     "lb-cost-bin", "proxy-connection", "te", "transfer-encoding", "upgrade", "user-agent"});

absl::Status CheckKey(const std::string& key) {
  constexpr const char* kAlphabet = "abcdefghijklmnopqrstuvwxyz0123456789-_.";
  if (key.empty() || key.find_first_not_of(kAlphabet) != std::string::npos) {
    return Invalid("the metadata key '{}' must be lower-case letters, digits, '-', '_' and '.'",
                   absl::CHexEscape(key));
  }
  if (key == "authorization") {
    return Invalid("the metadata key 'authorization' is reserved; set the client's token instead");
  }
  if (key.starts_with("grpc-") || std::ranges::count(kReservedKeys, key) > 0) {
    return Invalid("the metadata key '{}' is reserved by gRPC or HTTP/2", key);
  }
  return absl::OkStatus();
}

bool IsText(const std::string& value) {
  return std::ranges::all_of(value, absl::ascii_isprint) && !value.starts_with(' ') &&
         !value.ends_with(' ');
}

}  // namespace

absl::Status CheckMetadata(const Metadata& metadata) {
  size_t bytes = 0;
  for (const auto& [key, value] : metadata) {
    WARPFOLD_RETURN_IF_ERROR(CheckKey(key));
    const bool binary = key.ends_with("-bin");
    if (!binary && !IsText(value)) {
      return Invalid(
          "the metadata value of '{}' must be printable ASCII with no space at either end; other "
          "bytes need a key that ends in '-bin'",
          key);
    }
    // Binary values travel in base 64.
    bytes += kEntryBytes + key.size() + (binary ? (value.size() + 2) / 3 * 4 : value.size());
  }
  if (bytes <= kMaxBytes) return absl::OkStatus();
  return Invalid("the metadata takes {} bytes, but a call may carry {}", bytes, kMaxBytes);
}

}  // namespace warpfold::internal
