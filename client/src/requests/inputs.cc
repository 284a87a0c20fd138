#include "client/src/requests/inputs.h"

#include <array>
#include <bit>
#include <cmath>
#include <string>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "client/src/status.h"

namespace warpfold::internal {
namespace {

// Checks a Source that has given `bytes` so far against its shape.
absl::Status CheckLength(const Source& source, size_t bytes, bool ended) {
  const DType dtype = source.dtype();
  const Shape& shape = source.shape();
  if (core::IsOpen(shape)) {
    WARPFOLD_ASSIGN_OR_RETURN(const size_t row, ByteSize(dtype, std::span(shape).subspan(1)));
    if (!ended || bytes == 0 || (row != 0 && bytes % row == 0)) return absl::OkStatus();
    return Invalid("the data ends after {} bytes, which is not a multiple of the {} in each {} {}",
                   bytes, row, Name(dtype), shape.size() == 1 ? "element" : "row");
  }
  WARPFOLD_ASSIGN_OR_RETURN(const size_t needed, ByteSize(dtype, shape));
  if (bytes == needed || (bytes < needed && !ended)) return absl::OkStatus();
  return Invalid("shape {} of {} needs {} bytes, but the data has {}", ToString(shape), Name(dtype),
                 needed, bytes > needed ? "more" : std::to_string(bytes));
}

bool IsUtf8(std::string_view text) {
  constexpr std::array<uint32_t, 4> kLeast = {0, 0x80, 0x800, 0x10000};  // Below it is overlong.
  for (size_t i = 0; i < text.size();) {
    const auto lead = static_cast<uint8_t>(text[i++]);
    if (lead < 0x80) continue;
    const size_t more = std::countl_one(lead) - 1;
    if (more < 1 || more > 3 || more > text.size() - i) return false;
    uint32_t code = lead & (0x3fU >> more);
    for (const char byte : text.substr(std::exchange(i, i + more), more)) {
      if ((byte & 0xc0) != 0x80) return false;
      code = code << 6 | (byte & 0x3f);
    }
    if (code < kLeast[more] || code > 0x10ffff || (code >= 0xd800 && code < 0xe000)) return false;
  }
  return true;
}

}  // namespace

bool MayBroadcast(const Request& request) {
  const Shape* a = ShapeOf(request.a);
  const Shape* b = request.b ? ShapeOf(*request.b) : nullptr;
  if (b == nullptr || core::IsOpen(*b)) return false;
  return a != nullptr ? core::CheckBroadcast(*a, *b).value_or(false)
                      : std::ranges::count(*b, 1) > 0;
}

std::optional<int64_t> DataBytes(const Input& input) {
  if (!IsLocal(input)) return 0;
  const absl::StatusOr<int64_t> bytes = ByteSize(TypeOf(input), *ShapeOf(input));
  return bytes.ok() ? std::optional(*bytes) : std::nullopt;
}

std::optional<int64_t> DataBytes(const Request& request) {
  int64_t total = 0;
  for (const Input* input : InputsOf(request)) {
    const std::optional<int64_t> bytes = DataBytes(*input);
    if (!bytes || __builtin_add_overflow(total, *bytes, &total)) return std::nullopt;
  }
  return total;
}

absl::Status ValidateName(std::string_view name) {
  constexpr size_t kLongest = 255;
  const auto allowed = [](char c) {
    return absl::ascii_isalnum(c) || std::string_view("_-./:").find(c) != std::string_view::npos;
  };
  if (!name.empty() && name.size() <= kLongest && std::ranges::all_of(name, allowed)) {
    return absl::OkStatus();
  }
  return Invalid("'{}' is not a name for an array: use 1 to {} ASCII letters, digits and _-./:",
                 absl::CHexEscape(std::string(name.substr(0, kLongest + 1))), kLongest);
}

absl::Status ValidateText(std::string_view what, std::string_view text) {
  if (IsUtf8(text)) return absl::OkStatus();
  return Invalid("{} '{}' is not UTF-8", what, absl::CHexEscape(std::string(text)));
}

absl::Status ValidateTimeToLive(TimeToLive ttl) {
  if (std::isfinite(ttl.count()) && ttl.count() >= 0) return absl::OkStatus();
  return Invalid("a time to live must be finite and 0 or more, not {} seconds", ttl.count());
}

absl::Status ValidateStore(const Store& store) {
  for (const std::string& name : store.names) {
    WARPFOLD_RETURN_IF_ERROR(ValidateName(name));
    if (std::ranges::count(store.names, name) > 1) {
      return Invalid("two results cannot both be stored as '{}'", name);
    }
  }
  return ValidateTimeToLive(store.ttl);
}

absl::Status ValidateInput(std::string_view name, const Input& input) {
  if (const Shape* shape = ShapeOf(input)) {
    // Only the server knows the type of a resident array.
    const DType dtype = input.resident() != nullptr ? DType::kU8 : TypeOf(input);
    WARPFOLD_RETURN_IF_ERROR(core::CheckShape(name, dtype, *shape));
  }
  if (const ArrayView* view = input.view()) {
    WARPFOLD_ASSIGN_OR_RETURN(const int64_t bytes, ByteSize(view->dtype(), view->shape()));
    if (std::ssize(view->bytes()) == bytes) return absl::OkStatus();
    return Invalid("shape {} of {} needs {} bytes, but the data has {}", ToString(view->shape()),
                   Name(view->dtype()), bytes, view->bytes().size());
  }
  if (const Resident* resident = input.resident()) return ValidateName(resident->name);
  if (const ServerFile* file = input.file()) {
    if (file->path.empty()) return Invalid("the path of a file on the server is empty");
    WARPFOLD_RETURN_IF_ERROR(ValidateText("the path", file->path));
    if (file->offset < 0 || file->length.value_or(0) < 0) {
      return Invalid("the offset and length in '{}' must be 0 or more", file->path);
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<size_t> FillFrom(Source& source, size_t offset, std::span<std::byte> buffer) {
  size_t filled = 0;
  while (filled < buffer.size()) {
    WARPFOLD_ASSIGN_OR_RETURN(const size_t count, source.Read(buffer.subspan(filled)));
    if (count == 0) break;
    if (count > buffer.size() - filled) return Invalid("a Source read more than its buffer holds");
    filled += count;
  }
  WARPFOLD_RETURN_IF_ERROR(CheckLength(source, offset + filled, /*ended=*/filled < buffer.size()));
  return filled;
}

}  // namespace warpfold::internal
