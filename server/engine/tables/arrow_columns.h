// Arrow's types and arrays as those of a table.

#ifndef WARPFOLD_SERVER_ENGINE_TABLES_ARROW_COLUMNS_H_
#define WARPFOLD_SERVER_ENGINE_TABLES_ARROW_COLUMNS_H_

#include <arrow/type_fwd.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "server/engine/tables/builder.h"

namespace warpfold::engine {

// Text from a caller's data, made short and safe for a message.
std::string Excerpt(std::string_view text);

// Refuses too many columns, a bad or repeated name, and a type that a table cannot hold. In an
// append, a column of Arrow's null type takes that of the table.
absl::StatusOr<std::vector<Field>> FieldsOf(const arrow::Schema& schema,
                                            const TableBuilder& builder);

// Writes one column of a table. Not thread-safe.
class ColumnLoader {
 public:
  ColumnLoader(TableBuilder& builder, size_t column)
      : builder_(builder), column_(column), lease_(builder.budget()) {}

  // Validates the array, whose type must be the column's, and writes it to the rows from `first`
  // on.
  absl::Status Load(core::Worker& worker, const arrow::Array& array, int64_t first);

 private:
  // Values as the column stores them.
  struct Packed {
    Bytes values;  // In the array, or in `own`.
    std::vector<std::byte> own;
    std::vector<uint8_t> valid;  // Empty if none is null.

    template <class T>
    T* Make(int64_t count) {
      own.assign(count * sizeof(T), {});
      values = own;
      return reinterpret_cast<T*>(own.data());
    }
    bool IsNull(int64_t i) const { return !valid.empty() && valid[i] == 0; }
  };

  const TableColumn& column() const { return builder_.columns()[column_]; }

  absl::Status LoadSlices(core::Worker& worker, const arrow::Array& array, int64_t first);
  absl::Status AdoptDictionary(const arrow::ArrayData& encoded);
  absl::Status Pack(const arrow::Array& array, Packed& packed) const;
  absl::Status Decode(const arrow::Array& indices, Packed& packed) const;
  template <class Array>
  absl::Status PackStrings(const arrow::Array& array, Packed& packed) const;

  TableBuilder& builder_;
  const size_t column_;
  // The latest Arrow dictionary, which many batches may share.
  std::shared_ptr<arrow::ArrayData> dictionary_;
  core::MemoryBudget::Lease lease_;  // For its entries.
  Packed entries_;
};

}  // namespace warpfold::engine

#endif  // WARPFOLD_SERVER_ENGINE_TABLES_ARROW_COLUMNS_H_
