// Rows on their way to a caller, and the two forms that they take in a reply.

#ifndef WARPFOLD_SERVER_ENGINE_TABLES_HOST_TABLE_H_
#define WARPFOLD_SERVER_ENGINE_TABLES_HOST_TABLE_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/exact/outcome.h"
#include "kernels/types/dtypes.h"
#include "server/engine/store/column_type.h"

namespace warpfold::engine {

struct HostColumn : Field {
  std::optional<int64_t> list;            // If set, each row is a list of this many values.
  bool wide = false;                      // Whether it is a decimal of 128 bits.
  std::vector<uint64_t> words;            // Its values, packed as its type stores them.
  std::vector<core::Verdict> verdicts;    // Empty if no value is null.
  std::vector<std::string_view> strings;  // For strings: what the values stand for.

  int64_t values_in_row() const { return list.value_or(1); }
  int value_bytes() const { return wide ? 16 : core::Info(type.dtype).bytes; }
  const std::byte* data() const { return reinterpret_cast<const std::byte*>(words.data()); }
  bool IsNull(int64_t i) const { return !verdicts.empty() && verdicts[i] == core::Verdict::kNull; }

  // Room for `count` values, which the caller must set.
  std::span<std::byte> Make(int64_t count) {
    words.resize(core::CeilDiv<int64_t>(count * value_bytes(), sizeof(uint64_t)));
    return std::as_writable_bytes(std::span(words)).first(count * value_bytes());
  }

  // Of a decimal.
  __int128_t Units(int64_t i) const {
    if (!wide) return static_cast<int64_t>(words[i]);
    return static_cast<__int128_t>(__uint128_t{words[2 * i + 1]} << 64 | words[2 * i]);
  }
};

struct HostTable {
  int64_t rows = 0;
  std::vector<HostColumn> columns;
};

// Makes an Arrow IPC stream. All tables that it is given must have the same columns.
class ArrowWriter {
 public:
  static std::unique_ptr<ArrowWriter> Create();

  virtual ~ArrowWriter() = default;

  // The stream's next bytes: any schema, a batch of `count` rows from `first` on, and if they are
  // the `last`, its end.
  virtual absl::StatusOr<std::string> Write(const HostTable& table, int64_t first, int64_t count,
                                            bool last) = 0;
};

}  // namespace warpfold::engine

#endif  // WARPFOLD_SERVER_ENGINE_TABLES_HOST_TABLE_H_
