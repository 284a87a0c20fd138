// The record of one group: the values of its reducers, apart from how memory holds them.

#ifndef WARPFOLD_KERNELS_PARTIAL_RECORDS_H_
#define WARPFOLD_KERNELS_PARTIAL_RECORDS_H_

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/partial/box.h"
#include "kernels/partial/bytes.h"
#include "kernels/reducers/layout.h"

namespace warpfold::partial {

// Not thread-safe.
class RecordCodec {
 public:
  // What a record may hold.
  struct Bounds {
    int64_t elements = INT64_MAX;
    int64_t positions = INT64_MAX;
  };

  explicit RecordCodec(const core::Layout& layout);

  // The record of a state whose carries may be pending, with its positions moved to the whole. It
  // is empty if every value is, and lasts until the next call.
  std::string_view Encode(std::span<const core::Word> state, const Box& positions = {});

  // Consumes a record that is not trusted, gives its bytes, and sets `state` to it. Fails with
  // INVALID_ARGUMENT unless the finalizers can take it. Records that pass merge into one that
  // passes with the sum of their elements.
  absl::StatusOr<std::string_view> Read(ByteReader& reader, Bounds bounds,
                                        std::span<core::Word> state) const;

  // Merges a record that passed, or an empty one, into a state. Leaves the carries pending.
  void MergeInto(std::string_view record, std::span<core::Word> state) const;

 private:
  enum class Form : uint8_t { kCounter, kElement, kDistance, kSum };

  struct Field {
    core::Reducer reducer;
    Form form;
    const char* name;
    bool may_be_negative = false;  // For a sum, as is the next.
    bool may_be_special = false;
  };

  // Merges one field into its words. Gives what is wrong with it, or null.
  const char* ReadField(const Field& field, ByteReader& reader, Bounds bounds,
                        std::span<core::Word> state) const;

  core::Layout layout_;
  std::vector<Field> fields_;
  std::string record_;
};

}  // namespace warpfold::partial

#endif  // WARPFOLD_KERNELS_PARTIAL_RECORDS_H_
