// A .safetensors file is the header's length in eight bytes, the header (a JSON object with an
// entry for each tensor), and the data.

#include <algorithm>
#include <array>
#include <functional>
#include <map>
#include <stdexcept>
#include <unordered_map>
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

constexpr auto kSupported = std::to_array<std::pair<std::string_view, ElementType>>({
    {"BOOL", {DType::kBool}},
    {"I8", {DType::kI8}},
    {"I16", {DType::kI16}},
    {"I32", {DType::kI32}},
    {"I64", {DType::kI64}},
    {"U8", {DType::kU8}},
    {"U16", {DType::kU16}},
    {"U32", {DType::kU32}},
    {"U64", {DType::kU64}},
    {"F8_E4M3", {DType::kF8E4M3}},
    {"F8_E5M2", {DType::kF8E5M2}},
    {"F16", {DType::kF16}},
    {"BF16", {DType::kBF16}},
    {"F32", {DType::kF32}},
    {"F64", {DType::kF64}},
    {"F4", Encoded(Encoding::kF4E2M1)},
    {"F6_E2M3", Encoded(Encoding::kF6E2M3)},
    {"F6_E3M2", Encoded(Encoding::kF6E3M2)},
    {"F8_E4M3FNUZ", Encoded(Encoding::kF8E4M3Fnuz)},
    {"F8_E5M2FNUZ", Encoded(Encoding::kF8E5M2Fnuz)},
    {"F8_E8M0", Encoded(Encoding::kF8E8M0)},
});

absl::StatusOr<ElementType> ParseTypeName(const std::string& name) {
  for (const auto& [known, type] : kSupported) {
    if (name == known) return type;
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
    if (name_ == "__metadata__") {
      if (depth == 2) Note(event, value);
      // The parser shows no value within an object that it is not to keep.
      return depth == 1 && event == json::parse_event_t::object_start;
    }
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
    for (const auto& [name, target] : notes_) {
      const auto found = indices_.find(target);
      if (found == indices_.end() || indices_.contains(name)) continue;
      StoredArray alias = arrays_[found->second];
      alias.name = name;
      alias.tied_to = target;
      arrays_.push_back(std::move(alias));
    }
    return Catalog{.arrays = std::move(arrays_), .file_size = data_start_ + end};
  }

 private:
  [[noreturn]] void Fail(const std::string& why) const {
    throw std::runtime_error(fmt::format("tensor '{}': {}", name_.substr(0, 200), why));
  }

  // Where tensors are tied, their writer keeps one, and notes its name under each of the others.
  void Note(json::parse_event_t event, const json& value) {
    constexpr size_t kMaxNotes = 1 << 16;
    if (event == json::parse_event_t::key) {
      key_ = value.get<std::string>();
    } else if (value.is_string() && key_ != "format" && notes_.size() < kMaxNotes) {
      notes_.emplace(key_, value.get<std::string>());
    }
  }

  absl::Status Add(const json& entry) {
    if (!indices_.emplace(name_, arrays_.size()).second) return Invalid("its name appears twice");
    const auto type = entry.find("dtype");
    if (type == entry.end() || !type->is_string()) return Invalid("'dtype' is not a string");
    WARPFOLD_ASSIGN_OR_RETURN(Shape shape, Counts(entry, "shape"));
    if (shape.size() > kMaxRank) return Invalid("its shape has more than {} axes", kMaxRank);
    WARPFOLD_ASSIGN_OR_RETURN(const std::vector<int64_t> offsets, Counts(entry, "data_offsets"));
    if (offsets.size() != 2 || offsets[0] > offsets[1]) {
      return Invalid("'data_offsets' is not a start and an end");
    }
    const absl::StatusOr<ElementType> element = ParseTypeName(type->get<std::string>());
    if (element.ok()) {
      WARPFOLD_ASSIGN_OR_RETURN(const int64_t bytes, StoredBytes(*element, shape));
      if (bytes != offsets[1] - offsets[0]) {
        return Invalid("shape {} of {} needs {} bytes, but its offsets span {}", ToString(shape),
                       NameOf(*element), bytes, offsets[1] - offsets[0]);
      }
    }
    ranges_.emplace_back(std::pair(offsets[0], offsets[1]), arrays_.size());
    arrays_.push_back(
        {.name = name_,
         .dtype = element.ok() ? absl::StatusOr<DType>(element->dtype) : element.status(),
         .shape = std::move(shape),
         .offset = data_start_ + offsets[0],
         .encoding = element.value_or(ElementType()).encoding});
    return absl::OkStatus();
  }

  int64_t data_start_;
  std::string name_;  // Of the entry being parsed.
  int events_ = 0;
  std::string key_;  // Of the metadata being parsed.
  std::map<std::string, std::string> notes_;
  std::unordered_map<std::string, size_t> indices_;  // In `arrays_`.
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
  const auto* known = std::ranges::find(kSupported, ElementType{dtype},
                                        &std::pair<std::string_view, ElementType>::second);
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
