#include "server/engine/tables/arrow_columns.h"

#include <arrow/array/array_binary.h>
#include <arrow/array/array_dict.h>
#include <arrow/array/util.h>
#include <arrow/type.h>
#include <arrow/util/bit_util.h>
#include <arrow/util/utf8.h>
#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <optional>
#include <set>
#include <utility>

#include "absl/strings/escaping.h"
#include "kernels/backend/passes/table_maps.h"
#include "kernels/types/status_macros.h"
#include "server/engine/store/dictionary.h"

namespace warpfold::engine {
namespace {

using Kind = ColumnType::Kind;
using Type = arrow::Type;

constexpr int64_t kSliceRows = 1 << 18;

bool IsUtf8(std::string_view text) {
  arrow::util::InitializeUTF8();
  return arrow::util::ValidateUTF8(text);
}

absl::Status Validate(const arrow::Array& array) {
  const arrow::Status status = array.ValidateFull();
  return status.ok() ? absl::OkStatus() : absl::InvalidArgumentError(Excerpt(status.message()));
}

std::optional<DType> NumberTypeOf(Type::type id) {
  switch (id) {  // clang-format off
    case Type::BOOL: return DType::kBool;
    case Type::INT8: return DType::kI8;
    case Type::INT16: return DType::kI16;
    case Type::INT32: return DType::kI32;
    case Type::INT64: return DType::kI64;
    case Type::UINT8: return DType::kU8;
    case Type::UINT16: return DType::kU16;
    case Type::UINT32: return DType::kU32;
    case Type::UINT64: return DType::kU64;
    case Type::HALF_FLOAT: return DType::kF16;
    case Type::FLOAT: return DType::kF32;
    case Type::DOUBLE: return DType::kF64;
    default: return std::nullopt;
  }  // clang-format on
}

std::optional<ColumnType> TypeOf(const arrow::DataType& type) {
  if (const std::optional<DType> dtype = NumberTypeOf(type.id()))
    return ColumnType{.dtype = *dtype};
  switch (type.id()) {
    case Type::STRING:
    case Type::LARGE_STRING:
    case Type::STRING_VIEW:
      return ColumnType{Kind::kString, DType::kU32};
    case Type::DATE32:
    case Type::DATE64:
      return ColumnType{Kind::kDate, DType::kI32};
    case Type::TIMESTAMP: {
      const auto& timestamp = static_cast<const arrow::TimestampType&>(type);
      const std::string& zone = timestamp.timezone();
      if (zone.size() > kMaxNameLength || !IsUtf8(zone)) return std::nullopt;
      return ColumnType{Kind::kTimestamp, DType::kI64, 3 * static_cast<int>(timestamp.unit()),
                        zone};
    }
    case Type::DECIMAL32:
    case Type::DECIMAL64:
    case Type::DECIMAL128: {
      const int scale = static_cast<const arrow::DecimalType&>(type).scale();
      if (scale < 0 || scale > kMaxDecimalDigits) return std::nullopt;
      return ColumnType{Kind::kDecimal, DType::kI64, scale};
    }
    default:
      return std::nullopt;
  }
}

// For an array of a fixed width, at any alignment.
template <class T>
T ValueAt(const arrow::ArrayData& data, int64_t i) {
  T value;
  std::memcpy(&value, data.buffers[1]->data() + (data.offset + i) * sizeof(T), sizeof(T));
  return value;
}

// A negative index comes out huge.
template <class Visitor>
void VisitIndices(const arrow::ArrayData& data, Visitor visit) {
  const bool is_signed = arrow::is_signed_integer(data.type->id());
  core::VisitWidth(data.type->byte_width(), [&]<class Bits>(Bits) {
    const uint64_t sign = is_signed ? uint64_t{1} << (8 * sizeof(Bits) - 1) : 0;
    for (int64_t i = 0; i < data.length; ++i) visit(i, (ValueAt<Bits>(data, i) ^ sign) - sign);
  });
}

std::vector<uint8_t> ValidityOf(const arrow::Array& array) {
  std::vector<uint8_t> valid(array.null_count() > 0 ? array.length() : 0);
  for (int64_t i = 0; i < std::ssize(valid); ++i) {
    valid[i] = arrow::bit_util::GetBit(array.null_bitmap_data(), array.offset() + i) ? 1 : 0;
  }
  return valid;
}

}  // namespace

std::string Excerpt(std::string_view text) {
  constexpr size_t kMostBytes = 300;
  const std::string start(text.substr(0, kMostBytes));
  return (IsUtf8(start) ? start : absl::CHexEscape(start)) +
         (text.size() > kMostBytes ? "..." : "");
}

absl::StatusOr<std::vector<Field>> FieldsOf(const arrow::Schema& schema,
                                            const TableBuilder& builder) {
  if (schema.num_fields() == 0) return absl::InvalidArgumentError("the table has no columns");
  if (schema.num_fields() > kMaxColumns) {
    return absl::ResourceExhaustedError(
        fmt::format("the table has {} columns; the limit is {}", schema.num_fields(), kMaxColumns));
  }
  std::vector<Field> fields;
  std::set<std::string_view> names;
  for (const std::shared_ptr<arrow::Field>& field : schema.fields()) {
    const std::string& name = field->name();
    if (name.size() > kMaxNameLength || !IsUtf8(name)) {
      return absl::InvalidArgumentError(
          fmt::format("a column's name must be UTF-8 of up to {} bytes, but one is '{}'",
                      kMaxNameLength, Excerpt(name)));
    }
    if (!names.insert(name).second) {
      return absl::InvalidArgumentError(fmt::format("two columns have the name '{}'", name));
    }
    const arrow::DataType& type = *field->type();
    std::optional<ColumnType> held =
        TypeOf(type.id() == Type::DICTIONARY
                   ? *static_cast<const arrow::DictionaryType&>(type).value_type()
                   : type);
    if (type.id() == Type::NA) held = builder.TypeInTable(name);
    if (!held) {
      return absl::InvalidArgumentError(fmt::format(
          "column '{}' is {}, but a table holds only numbers, booleans, strings, categoricals, "
          "dates, timestamps and decimals of up to {} digits. Cast it, or leave it out",
          name, Excerpt(type.ToString()), kMaxDecimalDigits));
    }
    fields.push_back({name, *std::move(held)});
  }
  return fields;
}

absl::Status ColumnLoader::Load(core::Worker& worker, const arrow::Array& array, int64_t first) {
  absl::Status status = LoadSlices(worker, array, first);
  if (!absl::IsInvalidArgument(status) && !absl::IsResourceExhausted(status)) return status;
  return {status.code(),
          fmt::format("column '{}': {}", column().name, std::string(status.message()))};
}

absl::Status ColumnLoader::LoadSlices(core::Worker& worker, const arrow::Array& array,
                                      int64_t first) {
  const bool encoded = array.type_id() == Type::DICTIONARY;
  if (encoded) WARPFOLD_RETURN_IF_ERROR(AdoptDictionary(*array.data()));
  const arrow::Array& rows =
      encoded ? *static_cast<const arrow::DictionaryArray&>(array).indices() : array;
  WARPFOLD_RETURN_IF_ERROR(Validate(rows));
  Packed packed;
  for (int64_t done = 0; done < rows.length(); done += kSliceRows) {
    const std::shared_ptr<arrow::Array> slice = rows.Slice(done, kSliceRows);
    WARPFOLD_RETURN_IF_ERROR(encoded ? Decode(*slice, packed) : Pack(*slice, packed));
    WARPFOLD_RETURN_IF_ERROR(
        builder_.Write(worker, column_, first + done, packed.values, packed.valid));
  }
  return absl::OkStatus();
}

absl::Status ColumnLoader::AdoptDictionary(const arrow::ArrayData& encoded) {
  if (encoded.dictionary == dictionary_) return absl::OkStatus();
  if (encoded.dictionary->length > Dictionary::kMaxStrings) {
    return absl::ResourceExhaustedError(
        fmt::format("its dictionary has {} entries; the limit is {}", encoded.dictionary->length,
                    Dictionary::kMaxStrings));
  }
  const int64_t view_bytes = column().dictionary != nullptr ? sizeof(std::string_view) : 0;
  const int64_t entry_bytes = core::Info(column().type.dtype).bytes + 1 + view_bytes;
  entries_ = {};
  WARPFOLD_RETURN_IF_ERROR(
      lease_.Resize(std::max<int64_t>(encoded.dictionary->length, 0) * entry_bytes));
  dictionary_ = encoded.dictionary;
  const std::shared_ptr<arrow::Array> entries = arrow::MakeArray(dictionary_);
  WARPFOLD_RETURN_IF_ERROR(Validate(*entries));
  return Pack(*entries, entries_);
}

absl::Status ColumnLoader::Decode(const arrow::Array& indices, Packed& packed) const {
  packed.valid = ValidityOf(indices);
  if (!entries_.valid.empty()) packed.valid.resize(indices.length(), 1);
  const auto size = static_cast<uint64_t>(dictionary_->length);
  bool outside = false;
  core::VisitWidth(core::Info(column().type.dtype).bytes, [&]<class Bits>(Bits) {
    Bits* const to = packed.Make<Bits>(indices.length());
    VisitIndices(*indices.data(), [&](int64_t i, uint64_t index) {
      if (packed.IsNull(i)) return;
      outside |= index >= size;
      if (index >= size) return;
      to[i] = core::LoadStored<Bits>(entries_.values.data(), static_cast<int64_t>(index));
      if (!entries_.valid.empty()) packed.valid[i] = entries_.valid[index];
    });
  });
  return outside ? absl::InvalidArgumentError("an index lies outside its dictionary")
                 : absl::OkStatus();
}

template <class Array>
absl::Status ColumnLoader::PackStrings(const arrow::Array& array, Packed& packed) const {
  std::vector<std::string_view> strings;
  strings.reserve(array.length());
  for (int64_t i = 0; i < array.length(); ++i) {
    if (!packed.IsNull(i)) strings.push_back(static_cast<const Array&>(array).GetView(i));
  }
  auto* const indices = packed.Make<uint32_t>(array.length());
  WARPFOLD_RETURN_IF_ERROR(column().dictionary->Intern(builder_.quota(), strings, indices));
  // Spreads them from the start of the array to their rows.
  for (int64_t i = array.length(), next = std::ssize(strings); i-- > next;) {
    indices[i] = packed.IsNull(i) ? 0 : indices[--next];
  }
  return absl::OkStatus();
}

absl::Status ColumnLoader::Pack(const arrow::Array& array, Packed& packed) const {
  const arrow::ArrayData& data = *array.data();
  if (array.type_id() == Type::NA) {
    packed.Make<std::byte>(data.length * core::Info(column().type.dtype).bytes);
    packed.valid.assign(data.length, 0);
    return absl::OkStatus();
  }
  packed.valid = ValidityOf(array);
  packed.values = {};
  if (data.length == 0) return absl::OkStatus();
  // Gives each value that is not null to convert(), which says whether it fits.
  const auto narrow = [&]<class To>(To, auto convert) {
    To* const to = packed.Make<To>(data.length);
    bool fits = true;
    for (int64_t i = 0; i < data.length; ++i) fits &= packed.IsNull(i) || convert(i, to[i]);
    return fits;
  };
  switch (array.type_id()) {
    case Type::STRING:
      return PackStrings<arrow::StringArray>(array, packed);
    case Type::LARGE_STRING:
      return PackStrings<arrow::LargeStringArray>(array, packed);
    case Type::STRING_VIEW:
      return PackStrings<arrow::StringViewArray>(array, packed);
    case Type::BOOL:
      narrow(uint8_t{}, [&](int64_t i, uint8_t& to) {
        to = arrow::bit_util::GetBit(data.buffers[1]->data(), data.offset + i) ? 1 : 0;
        return true;
      });
      return absl::OkStatus();
    case Type::DATE64: {
      const bool fits = narrow(int32_t{}, [&](int64_t i, int32_t& to) {
        const int64_t days = ValueAt<int64_t>(data, i) / (24 * 60 * 60 * int64_t{1000});
        to = static_cast<int32_t>(days);
        return to == days;
      });
      return fits ? absl::OkStatus() : absl::InvalidArgumentError("a date is out of range");
    }
    case Type::DECIMAL32:
    case Type::DECIMAL128: {
      const bool wide = array.type_id() == Type::DECIMAL128;
      const bool fits = narrow(int64_t{}, [&](int64_t i, int64_t& to) {
        constexpr int64_t kLimit = 1'000'000'000'000'000'000;
        const __int128_t value = wide ? ValueAt<__int128_t>(data, i) : ValueAt<int32_t>(data, i);
        to = static_cast<int64_t>(value);
        return value > -kLimit && value < kLimit;
      });
      if (fits) return absl::OkStatus();
      return absl::InvalidArgumentError(
          fmt::format("a decimal has more than {} digits", kMaxDecimalDigits));
    }
    default: {
      const size_t width = core::Info(column().type.dtype).bytes;
      const auto* const start = reinterpret_cast<const std::byte*>(data.buffers[1]->data());
      packed.values = {start + data.offset * width, data.length * width};
      return absl::OkStatus();
    }
  }
}

}  // namespace warpfold::engine
