// A .safetensors file is the header's length in eight bytes, the header (a JSON object with an
// entry for each tensor), and the data.

#include <algorithm>
#include <array>
#include <functional>
#include <stdexcept>
#include <unordered_set>
#include <utility>

#include "client/formats/catalog.h"
#include "client/src/status.h"
#include "nlohmann/json.hpp"

namespace warpfold::formats {
namespace {

using internal::Invalid;
using nlohmann::json;

constexpr size_t kLengthBytes = 8;
constexpr size_t kMaxHeaderBytes = 32 << 20;

absl::Status Truncated() {
  return Invalid("it is truncated: it ends inside its .safetensors header");
}

constexpr auto kSupported =
    std::to_array<std::pair<std::string_view, DType>>({{"BOOL", DType::kBool},
                                                       {"I8", DType::kI8},
                                                       {"I16", DType::kI16},
                                                       {"I32", DType::kI32},
                                                       {"I64", DType::kI64},
                                                       {"U8", DType::kU8},
                                                       {"U16", DType::kU16},
                                                       {"U32", DType::kU32},
                                                       {"U64", DType::kU64},
                                                       {"F8_E4M3", DType::kF8E4M3},
                                                       {"F8_E5M2", DType::kF8E5M2},
                                                       {"F16", DType::kF16},
                                                       {"BF16", DType::kBF16},
                                                       {"F32", DType::kF32},
                                                       {"F64", DType::kF64}});

absl::StatusOr<DType> ParseTypeName(const std::string& name) {
  for (const auto& [known, dtype] : kSupported) {
    if (name == known) return dtype;
  }
  return Invalid("unsupported type '{}'{}", name.substr(0, 20),
                 name.starts_with('C') ? ": it holds complex numbers" : "");
}

// A list of whole numbers from 0 to 2^62, so that sums of two cannot overflow.
absl::StatusOr<std::vector<int64_t>> Counts(const json& entry, const char* key) {
  const auto is_count = [](const json& value) {
    return value.is_number_unsigned() && value.get<uint64_t>() < uint64_t{1} << 62;
  };
  const auto list = entry.find(key);
  if (list == entry.end() || !list->is_array() ||
      !std::all_of(list->begin(), list->end(), is_count)) {
    return Invalid("'{}' is not a list of sizes", key);
  }
  return list->get<std::vector<int64_t>>();
}

// Takes each tensor from the JSON parser as soon as it is whole, and has the parser drop it. So
// memory follows the number of tensors, and not what else a header may hold.
class CatalogBuilder {
 public:
  explicit CatalogBuilder(int64_t data_start) : data_start_(data_start) {}

  // The parser's callback: returns whether to keep `value`. Only throwing stops the parser.
  bool operator()(int depth, json::parse_event_t event, json& value) {
    constexpr int kMaxDepth = 8;
    constexpr int kMaxEventsInEntry = 1024;
    if (depth == 0) return true;
    if (depth > kMaxDepth) throw std::runtime_error("it is nested too deeply");
    if (depth == 1 && event == json::parse_event_t::key) {
      name_ = value.get<std::string>();
      events_ = 0;
    }
    if (name_ == "__metadata__") return false;
    if (++events_ > kMaxEventsInEntry) Fail("its entry is too long");
    if (depth > 1 || event == json::parse_event_t::key ||
        event == json::parse_event_t::object_start) {
      return true;
    }
    if (event != json::parse_event_t::object_end) Fail("its entry is not an object");
    if (const absl::Status status = Add(value); !status.ok()) Fail(std::string(status.message()));
    return false;
  }

  absl::StatusOr<Catalog> Finish() && {
    std::ranges::sort(ranges_);
    int64_t end = 0;
    for (const auto& [range, index] : ranges_) {
      if (range.first < end && range.first < range.second) {
        return Invalid("its .safetensors header is damaged: tensor '{}' overlaps another",
                       arrays_[index].name);
      }
      end = std::max(end, range.second);
    }
    return Catalog{.arrays = std::move(arrays_), .file_size = data_start_ + end};
  }

 private:
  [[noreturn]] void Fail(const std::string& why) const {
    throw std::runtime_error(fmt::format("tensor '{}': {}", name_.substr(0, 200), why));
  }

  absl::Status Add(const json& entry) {
    if (!names_.insert(name_).second) return Invalid("its name appears twice");
    const auto type = entry.find("dtype");
    if (type == entry.end() || !type->is_string()) return Invalid("'dtype' is not a string");
    WARPFOLD_ASSIGN_OR_RETURN(Shape shape, Counts(entry, "shape"));
    if (shape.size() > kMaxRank) return Invalid("its shape has more than {} axes", kMaxRank);
    WARPFOLD_ASSIGN_OR_RETURN(const std::vector<int64_t> offsets, Counts(entry, "data_offsets"));
    if (offsets.size() != 2 || offsets[0] > offsets[1]) {
      return Invalid("'data_offsets' is not a start and an end");
    }
    const absl::StatusOr<DType> dtype = ParseTypeName(type->get<std::string>());
    if (dtype.ok()) {
      WARPFOLD_ASSIGN_OR_RETURN(const int64_t bytes, ByteSize(*dtype, shape));
      if (bytes != offsets[1] - offsets[0]) {
        return Invalid("shape {} of {} needs {} bytes, but its offsets span {}", ToString(shape),
                       Name(*dtype), bytes, offsets[1] - offsets[0]);
      }
    }
    ranges_.emplace_back(std::pair(offsets[0], offsets[1]), arrays_.size());
    arrays_.push_back({.name = name_,
                       .dtype = dtype,
                       .shape = std::move(shape),
                       .offset = data_start_ + offsets[0]});
    return absl::OkStatus();
  }

  int64_t data_start_;
  std::string name_;  // Of the entry being parsed.
  int events_ = 0;
  std::unordered_set<std::string> names_;
  std::vector<StoredArray> arrays_;
  // The data's offsets, and the index in `arrays_`.
  std::vector<std::pair<std::pair<int64_t, int64_t>, size_t>> ranges_;
};

// There is no magic string. A length below 2^32 and then a brace is as close as it comes.
bool Matches(std::span<const std::byte> probe) {
  if (probe.size() <= kLengthBytes) return false;
  const uint64_t length = ReadLittleEndian(probe.first(kLengthBytes));
  const std::string_view text = AsText(probe.subspan(kLengthBytes));
  const size_t first = text.find_first_not_of(" \t\r\n");
  return length >= 2 && length >> 32 == 0 && first != std::string_view::npos && text[first] == '{';
}

absl::StatusOr<size_t> HeaderSize(std::span<const std::byte> probe) {
  if (probe.size() < kLengthBytes) return Truncated();
  const uint64_t length = ReadLittleEndian(probe.first(kLengthBytes));
  if (length > kMaxHeaderBytes) {
    return Invalid("its .safetensors header has {} bytes, over the limit of {}", length,
                   kMaxHeaderBytes);
  }
  return kLengthBytes + length;
}

absl::StatusOr<Catalog> Parse(std::span<const std::byte> bytes) {
  WARPFOLD_ASSIGN_OR_RETURN(const size_t size, HeaderSize(bytes));
  if (bytes.size() < size) return Truncated();
  const std::string_view text = AsText(bytes.first(size).subspan(kLengthBytes));
  CatalogBuilder builder(static_cast<int64_t>(size));
  try {
    if (!json::parse(text, std::ref(builder)).is_object()) {
      return Invalid("its .safetensors header is damaged: it is not a JSON object");
    }
  } catch (const json::exception&) {
    return Invalid("its .safetensors header is damaged: it is not valid JSON");
  } catch (const std::runtime_error& error) {
    return Invalid("its .safetensors header is damaged: {}", error.what());
  }
  return std::move(builder).Finish();
}

}  // namespace

const Format kSafetensors = {
    .extension = ".safetensors", .matches = Matches, .header_size = HeaderSize, .parse = Parse};

absl::StatusOr<std::string> MakeSafetensorsHeader(const std::string& name, DType dtype,
                                                  const Shape& shape) {
  WARPFOLD_ASSIGN_OR_RETURN(const int64_t bytes, ByteSize(dtype, shape));
  const auto* known =
      std::ranges::find(kSupported, dtype, &std::pair<std::string_view, DType>::second);
  if (known == kSupported.end() || shape.size() > kMaxRank || name == "__metadata__") {
    return Invalid("a .safetensors file cannot hold '{}', of shape {}", name, ToString(shape));
  }
  std::string text = fmt::format(R"({{{}:{{"dtype":"{}","shape":{},"data_offsets":[0,{}]}}}})",
                                 json(name).dump(-1, ' ', false, json::error_handler_t::replace),
                                 known->first, ToString(shape), bytes);
  text.append((kLengthBytes - text.size() % kLengthBytes) % kLengthBytes, ' ');  // Aligns the data.
  std::string length;
  for (size_t i = 0; i < kLengthBytes; ++i) length += static_cast<char>(text.size() >> 8 * i);
  return length + text;
}

}  // namespace warpfold::formats
