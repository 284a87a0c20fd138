#include "client/formats/tables/arrow_stream.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/time/time.h"
#include "arrow/array/builder_binary.h"
#include "arrow/array/builder_primitive.h"
#include "arrow/array/util.h"
#include "arrow/compute/api_vector.h"
#include "arrow/compute/cast.h"
#include "arrow/compute/exec.h"
#include "arrow/io/memory.h"
#include "arrow/ipc/writer.h"
#include "arrow/record_batch.h"
#include "arrow/util/bitmap_builders.h"
#include "client/formats/io/arrow_io.h"
#include "client/formats/io/printing.h"
#include "client/formats/io/source.h"
#include "client/formats/io/unicode.h"
#include "client/formats/tables/batches.h"
#include "client/src/status.h"
#include "kernels/types/dtypes.h"

namespace warpfold::formats {
namespace {

using internal::Invalid;
using Use = StreamColumn::Use;
using ArrayPointer = std::shared_ptr<arrow::Array>;

constexpr int64_t kBatchValues = 1 << 18;
constexpr int64_t kDaySeconds = int64_t{24} * 60 * 60;

// Gives the next rows of each column, or no column at the end.
using Arrays = std::function<absl::StatusOr<arrow::ArrayVector>()>;

// Text.

// What the cells of a column of words have in common.
enum class Words : uint8_t { kNone, kDates, kTimes, kInstants, kStrings };

Words Parse(std::string_view cell, absl::Time& time) {
  constexpr size_t kDate = 10;
  constexpr size_t kLongest = 32;  // With microseconds and an offset.
  if (cell.size() < kDate || cell.size() > kLongest || cell[4] != '-' || cell[7] != '-') {
    return Words::kStrings;
  }
  std::string text(cell);
  if (text.size() > kDate && text[kDate] == ' ') text[kDate] = 'T';
  const auto parses = [&](const char* form) {
    return absl::ParseTime(form, text, &time, nullptr) &&
           absl::FromUnixMicros(absl::ToUnixMicros(time)) == time;
  };
  if (text.size() == kDate) return parses("%Y-%m-%d") ? Words::kDates : Words::kStrings;
  if (parses("%Y-%m-%dT%H:%M:%E*S") || parses("%Y-%m-%dT%H:%M")) return Words::kTimes;
  return parses("%Y-%m-%dT%H:%M:%E*S%Ez") ? Words::kInstants : Words::kStrings;
}

struct TextColumn {
  std::shared_ptr<arrow::DataType> type() const { return as != nullptr ? as : own_type(); }

  // The one that its cells suggest.
  std::shared_ptr<arrow::DataType> own_type() const {
    if (!words) {
      const DType dtype = *stored->dtype;
      if (dtype == DType::kBool) return arrow::boolean();
      return dtype == DType::kF64   ? arrow::float64()
             : dtype == DType::kU64 ? arrow::uint64()
                                    : arrow::int64();
    }
    if (words == Words::kDates) return arrow::date32();
    if (words == Words::kTimes) return arrow::timestamp(arrow::TimeUnit::MICRO);
    return words == Words::kInstants ? arrow::timestamp(arrow::TimeUnit::MICRO, "UTC")
                                     : arrow::utf8();
  }

  // Whether more cells could change its type.
  bool in_doubt() const { return !keys && (words ? words != Words::kStrings : may_be_codes); }

  void Note(std::string_view cell) {
    if (!words) {
      if (cell.size() > 1 && cell[0] == '0' && std::ranges::all_of(cell, absl::ascii_isdigit)) {
        words = Words::kStrings;
      }
      return;
    }
    absl::Time time;
    const Words own = Parse(cell, time);
    words = words == Words::kNone || words == own ? own : Words::kStrings;
  }

  absl::Status Append(const TextRow& row, size_t place, arrow::ArrayBuilder& builder) const {
    const std::optional<std::string_view>& cell = row.cells[place];
    if (!cell) return FromArrow(builder.AppendNull());
    if (words == Words::kStrings) {
      if (!IsUtf8(*cell)) return Invalid("line {}: '{}' {}", row.line, Abridge(*cell), kNotUtf8);
      // Text does not show whether an accent is a character of its own.
      const bool ascii = std::ranges::all_of(*cell, absl::ascii_isascii);
      auto& strings = static_cast<arrow::StringBuilder&>(builder);
      return FromArrow(ascii ? strings.Append(*cell) : strings.Append(Compose(std::string(*cell))));
    }
    absl::Time time;
    if (Parse(*cell, time) != words) return Invalid("it has changed while it was being read");
    if (words != Words::kDates) {
      return FromArrow(
          static_cast<arrow::TimestampBuilder&>(builder).Append(absl::ToUnixMicros(time)));
    }
    const auto days = static_cast<int32_t>(absl::ToUnixSeconds(time) / kDaySeconds);
    return FromArrow(static_cast<arrow::Date32Builder&>(builder).Append(days));
  }

  const StoredArray* stored;
  std::optional<Words> words;  // Absent for numbers.
  bool may_be_codes = false;
  // If set, each row is an index into `labels`, and the text need not be read again.
  std::shared_ptr<Source> keys;
  ArrayPointer labels;
  std::shared_ptr<arrow::DataType> as;  // If set, its numbers become this type.
};

// The keys are those of `reduce --by`. Only their labels are given a type.
absl::Status AdoptKeys(Keys keys, TextColumn& column) {
  const auto cell_of = [](const Cell& label, std::string& text) {
    text.clear();
    AppendCell(text, label);
    return label == Cell() ? std::nullopt : std::optional<std::string_view>(text);
  };
  std::string text;
  column.words = Words::kNone;
  for (const Cell& label : keys.labels) {
    if (cell_of(label, text)) column.Note(text);
  }
  WARPFOLD_ASSIGN_OR_RETURN(const auto builder,
                            FromArrow(arrow::MakeBuilder(column.type(), Pool())));
  for (const Cell& label : keys.labels) {
    WARPFOLD_RETURN_IF_ERROR(column.Append({.cells = {cell_of(label, text)}}, 0, *builder));
  }
  WARPFOLD_ASSIGN_OR_RETURN(column.labels, FromArrow(builder->Finish()));
  column.keys = std::move(keys.keys);
  return absl::OkStatus();
}

absl::StatusOr<TextColumn> Classify(const ArrayFile& file, const StreamColumn& wanted,
                                    std::vector<std::string>& notes) {
  const StoredArray& stored = *wanted.column;
  TextColumn column{&stored};
  const bool appended = wanted.use == Use::kAppended || wanted.use == Use::kAppendedToFloats;
  if (wanted.use == Use::kKey) {
    WARPFOLD_ASSIGN_OR_RETURN(Keys keys, file.ReadKeys(stored));
    if (!keys.warning.empty()) notes.push_back("warning: " + keys.warning);
    const auto is_word = [](const Cell& label) {
      return std::holds_alternative<std::string>(label);
    };
    if (!stored.dtype.ok() || std::ranges::any_of(keys.labels, is_word))
      WARPFOLD_RETURN_IF_ERROR(AdoptKeys(std::move(keys), column));
  } else if (wanted.use == Use::kAppendedToStrings) {
    column.words = Words::kStrings;
  } else if (appended && stored.dtype.ok() && stored.missing == stored.shape[0]) {
    column.as = arrow::null();
  } else if (wanted.use == Use::kAppendedToFloats && stored.dtype.ok() &&
             core::IsInteger(*stored.dtype)) {
    column.as = arrow::float64();
  } else if (!stored.dtype.ok() && stored.words) {
    column.words = Words::kNone;
  } else {
    WARPFOLD_RETURN_IF_ERROR(Labelled(file.LabelOf(stored), stored.dtype.status()));
    column.may_be_codes = (wanted.use == Use::kUnknown || wanted.use == Use::kAppended) &&
                          core::IsInteger(*stored.dtype);
  }
  return column;
}

// Settles the types that only the cells can tell, in at most one pass.
absl::Status Survey(const ArrayFile& file, std::vector<TextColumn>& columns) {
  std::vector<const StoredArray*> stored(columns.size());
  std::ranges::transform(columns, stored.begin(), &TextColumn::stored);
  WARPFOLD_ASSIGN_OR_RETURN(const Cursor cursor, file.ReadText(stored));
  for (TextRow row; std::ranges::any_of(columns, &TextColumn::in_doubt);) {
    WARPFOLD_ASSIGN_OR_RETURN(const bool found, cursor(row));
    if (!found) break;
    for (size_t i = 0; i < columns.size(); ++i) {
      const std::optional<std::string_view>& cell = row.cells[i];
      if (cell && columns[i].in_doubt()) columns[i].Note(*cell);
    }
  }
  return absl::OkStatus();
}

// One reading of a text file. Numbers come from where its reader has kept them.
class TextReading {
 public:
  absl::Status Start(const ArrayFile& file, std::vector<TextColumn> columns) {
    columns_ = std::move(columns);
    label_ = file.label();
    left_ = columns_[0].stored->shape[0];
    std::vector<const StoredArray*> words;
    for (const TextColumn& column : columns_) {
      Masked& numbers = numbers_.emplace_back();
      if (column.keys) {
        if (!column.keys->Rewind()) return absl::InternalError("its keys cannot be read again");
      } else if (column.words) {
        words.push_back(column.stored);
      } else {
        WARPFOLD_ASSIGN_OR_RETURN(numbers, file.ReadMasked(*column.stored));
      }
    }
    if (words.empty()) return absl::OkStatus();
    WARPFOLD_ASSIGN_OR_RETURN(cursor_, file.ReadText(words));
    return absl::OkStatus();
  }

  absl::StatusOr<arrow::ArrayVector> Next() {
    const int64_t rows = std::min(left_, kBatchValues / 4 / std::ssize(columns_) + 1);
    left_ -= rows;
    arrow::ArrayVector arrays(rows > 0 ? columns_.size() : 0);
    for (size_t i = 0; i < arrays.size(); ++i) {
      if (columns_[i].words && !columns_[i].keys) continue;
      WARPFOLD_ASSIGN_OR_RETURN(arrays[i],
                                columns_[i].keys ? ReadLabels(i, rows) : ReadNumbers(i, rows));
    }
    if (rows > 0 && cursor_) WARPFOLD_RETURN_IF_ERROR(ReadWords(rows, arrays));
    return arrays;
  }

 private:
  // With `as_bits`, a bit for each byte.
  static absl::StatusOr<std::shared_ptr<arrow::Buffer>> Take(Source& source, int64_t rows,
                                                             bool as_bits) {
    std::vector<uint8_t> bytes(rows * SizeOf(source.dtype()));
    WARPFOLD_RETURN_IF_ERROR(ReadFully(source, std::as_writable_bytes(std::span(bytes))).status());
    if (as_bits) return FromArrow(arrow::internal::BytesToBits(bytes, Pool()));
    return arrow::Buffer::FromVector(std::move(bytes));
  }

  absl::StatusOr<ArrayPointer> ReadNumbers(size_t i, int64_t rows) {
    Source& values = *numbers_[i].values;
    arrow::BufferVector buffers(2);
    WARPFOLD_ASSIGN_OR_RETURN(buffers[0], Take(*numbers_[i].present, rows, true));
    WARPFOLD_ASSIGN_OR_RETURN(buffers[1], Take(values, rows, values.dtype() == DType::kBool));
    const std::shared_ptr<arrow::DataType>& as = columns_[i].as;
    ArrayPointer array =
        arrow::MakeArray(arrow::ArrayData::Make(columns_[i].own_type(), rows, std::move(buffers)));
    if (as == nullptr) return array;
    if (as->id() == arrow::Type::NA) return FromArrow(arrow::MakeArrayOfNull(as, rows, Pool()));
    // A whole number in a column of floats is the nearest one.
    arrow::compute::ExecContext context(Pool());
    return FromArrow(
        arrow::compute::Cast(*array, as, arrow::compute::CastOptions::Unsafe(), &context));
  }

  absl::StatusOr<ArrayPointer> ReadLabels(size_t i, int64_t rows) {
    WARPFOLD_ASSIGN_OR_RETURN(const auto keys, Take(*columns_[i].keys, rows, false));
    arrow::compute::ExecContext context(Pool());
    return FromArrow(arrow::compute::Take(*columns_[i].labels, arrow::Int32Array(rows, keys),
                                          arrow::compute::TakeOptions::Defaults(), &context));
  }

  absl::Status ReadWords(int64_t rows, arrow::ArrayVector& arrays) {
    std::vector<std::pair<size_t, std::unique_ptr<arrow::ArrayBuilder>>> builders;
    for (size_t i = 0; i < columns_.size(); ++i) {
      if (arrays[i] != nullptr) continue;
      WARPFOLD_ASSIGN_OR_RETURN(builders.emplace_back(i, nullptr).second,
                                FromArrow(arrow::MakeBuilder(columns_[i].type(), Pool())));
    }
    for (TextRow row; rows > 0; --rows) {
      WARPFOLD_ASSIGN_OR_RETURN(const bool found, cursor_(row));
      if (!found) return Invalid("{}: it has changed while it was being read", label_);
      for (size_t place = 0; place < builders.size(); ++place) {
        const auto& [i, builder] = builders[place];
        const absl::Status status = columns_[i].Append(row, place, *builder);
        if (!status.ok()) return Labelled(label_, status);
      }
    }
    for (const auto& [i, builder] : builders) {
      WARPFOLD_ASSIGN_OR_RETURN(arrays[i], FromArrow(builder->Finish()));
    }
    return absl::OkStatus();
  }

  std::vector<TextColumn> columns_;
  std::string label_;
  std::vector<Masked> numbers_;
  Cursor cursor_;
  int64_t left_ = 0;
};

// Parquet and Arrow.

// Every slice of a column of string views would carry all its strings.
std::shared_ptr<arrow::DataType> SentType(const std::shared_ptr<arrow::DataType>& type) {
  return type->id() == arrow::Type::STRING_VIEW ? arrow::large_utf8() : type;
}

absl::StatusOr<Arrays> ReadTyped(const ArrayFile& file, const std::vector<int>& places) {
  std::vector<int> read = places;
  std::ranges::sort(read);
  read.erase(std::ranges::unique(read).begin(), read.end());
  WARPFOLD_ASSIGN_OR_RETURN(const Batches batches, FromArrow(file.batches()->read(read)));
  return [=, label = file.label(), batch = std::shared_ptr<arrow::RecordBatch>(),
          taken = int64_t{0}]() mutable -> absl::StatusOr<arrow::ArrayVector> {
    arrow::ArrayVector arrays;
    while (batch == nullptr || taken >= batch->num_rows()) {
      WARPFOLD_ASSIGN_OR_RETURN(batch, Labelled(label, FromArrow(batches())));
      if (batch == nullptr) return arrays;
      WARPFOLD_RETURN_IF_ERROR(Labelled(label, FromArrow(batch->ValidateFull())));
      taken = 0;
    }
    const int64_t rows = kBatchValues / std::ssize(places) + 1;
    arrow::compute::ExecContext context(Pool());
    for (const int place : places) {
      const auto index = static_cast<int>(std::ranges::lower_bound(read, place) - read.begin());
      ArrayPointer& array = arrays.emplace_back(batch->column(index)->Slice(taken, rows));
      if (SentType(array->type()) == array->type()) continue;
      WARPFOLD_ASSIGN_OR_RETURN(
          array, FromArrow(arrow::compute::Cast(*array, SentType(array->type()),
                                                arrow::compute::CastOptions::Safe(), &context)));
    }
    taken += rows;
    return arrays;
  };
}

// The stream.

// One reading of the file, as the stream's bytes.
class Encoder {
 public:
  Encoder(std::shared_ptr<arrow::Schema> schema, Arrays next)
      : schema_(std::move(schema)), next_(std::move(next)) {}

  // As a Producer.
  absl::Status Produce(std::vector<std::byte>& piece) {
    piece.clear();
    if (ended_) return absl::OkStatus();
    if (writer_ == nullptr) {
      WARPFOLD_ASSIGN_OR_RETURN(sink_, FromArrow(arrow::io::BufferOutputStream::Create(0, Pool())));
      WARPFOLD_ASSIGN_OR_RETURN(writer_, FromArrow(arrow::ipc::MakeStreamWriter(sink_, schema_)));
    }
    WARPFOLD_ASSIGN_OR_RETURN(const arrow::ArrayVector arrays, next_());
    ended_ = arrays.empty();
    WARPFOLD_RETURN_IF_ERROR(FromArrow(ended_ ? writer_->Close()
                                              : writer_->WriteRecordBatch(*arrow::RecordBatch::Make(
                                                    schema_, arrays[0]->length(), arrays))));
    WARPFOLD_ASSIGN_OR_RETURN(const std::shared_ptr<arrow::Buffer> bytes,
                              FromArrow(sink_->Finish()));
    const auto* const start = reinterpret_cast<const std::byte*>(bytes->data());
    piece.assign(start, start + bytes->size());
    return FromArrow(sink_->Reset(bytes->size(), Pool()));
  }

 private:
  const std::shared_ptr<arrow::Schema> schema_;
  const Arrays next_;
  std::shared_ptr<arrow::io::BufferOutputStream> sink_;
  std::shared_ptr<arrow::ipc::RecordBatchWriter> writer_;
  bool ended_ = false;
};

// Each copy of the producer begins a reading of its own, so the source can rewind.
std::unique_ptr<Source> Encode(const arrow::FieldVector& fields,
                               const std::function<absl::StatusOr<Arrays>()>& begin) {
  const auto produce = [schema = arrow::schema(fields), begin,
                        encoder =
                            std::shared_ptr<Encoder>()](std::vector<std::byte>& piece) mutable {
    if (encoder == nullptr) {
      WARPFOLD_ASSIGN_OR_RETURN(Arrays arrays, begin());
      encoder = std::make_shared<Encoder>(schema, std::move(arrays));
    }
    return encoder->Produce(piece);
  };
  return MakePieceSource(DType::kU8, kUnknownLength, "", produce);
}

absl::StatusOr<ArrowStream> StreamText(const ArrayFile& file,
                                       std::span<const StreamColumn> wanted) {
  std::vector<const StoredArray*> stored(wanted.size());
  std::ranges::transform(wanted, stored.begin(), &StreamColumn::column);
  WARPFOLD_RETURN_IF_ERROR(file.Load(stored));
  ArrowStream stream;
  std::vector<TextColumn> columns;
  for (const StreamColumn& column : wanted) {
    WARPFOLD_ASSIGN_OR_RETURN(columns.emplace_back(), Classify(file, column, stream.notes));
  }
  WARPFOLD_RETURN_IF_ERROR(Survey(file, columns));
  arrow::FieldVector fields;
  for (size_t i = 0; i < columns.size(); ++i) {
    fields.push_back(arrow::field(wanted[i].name, columns[i].type()));
    if (!columns[i].may_be_codes || !columns[i].words) continue;
    stream.notes.push_back(file.LabelOf(*stored[i]) +
                           ": it is kept as strings, for its leading zeros");
  }
  stream.bytes = Encode(fields, [file, columns]() -> absl::StatusOr<Arrays> {
    const auto reading = std::make_shared<TextReading>();
    WARPFOLD_RETURN_IF_ERROR(reading->Start(file, columns));
    return [reading] { return reading->Next(); };
  });
  return stream;
}

}  // namespace

absl::StatusOr<std::vector<StreamColumn>> AllColumns(const ArrayFile& file) {
  std::vector<const StoredArray*> all;
  for (const StoredArray& column : file.arrays()) all.push_back(&column);
  if (file.is_text()) WARPFOLD_RETURN_IF_ERROR(file.Load(all));
  std::vector<StreamColumn> columns;
  for (const StoredArray* column : all) {
    if (!column->is_padding) columns.push_back({column->name, column});
  }
  if (columns.empty()) return internal::Invalid("{}: it has no columns", file.label());
  return columns;
}

absl::StatusOr<ArrowStream> ReadAsArrow(const ArrayFile& file,
                                        std::span<const StreamColumn> columns) {
  if (file.is_text()) return StreamText(file, columns);
  std::vector<int> places;
  arrow::FieldVector fields;
  for (const StreamColumn& column : columns) {
    places.push_back(static_cast<int>(column.column - file.arrays().data()));
    const std::shared_ptr<arrow::DataType>& type =
        file.batches()->schema->field(places.back())->type();
    if (type->num_fields() > 0 || type->id() == arrow::Type::EXTENSION) {
      return Invalid("{}: it holds {}, which a table on a server cannot",
                     file.LabelOf(*column.column), Abridge(type->ToString()));
    }
    fields.push_back(arrow::field(column.name, SentType(type)));
  }
  return ArrowStream{Encode(fields, [file, places] { return ReadTyped(file, places); })};
}

}  // namespace warpfold::formats
