// Where the kernels of a grouped reduction leave results, and what they found wrong.

#ifndef WARPFOLD_KERNELS_REDUCERS_OUTPUT_H_
#define WARPFOLD_KERNELS_REDUCERS_OUTPUT_H_

#include <cstddef>
#include <cstdint>

#include "kernels/exact/atomic.h"
#include "kernels/exact/outcome.h"
#include "kernels/exact/portable.h"
#include "kernels/reducers/layout.h"
#include "warpfold/fault.h"
#include "warpfold/operations.h"

namespace warpfold::core {

// The least position that any thread has noted. All zeros means none.
class Earliest {
 public:
  WARPFOLD_INLINE bool found() const { return complement_ != 0; }
  WARPFOLD_INLINE int64_t position() const { return static_cast<int64_t>(~complement_); }

  WARPFOLD_INLINE void Note(int64_t position) {
    RaiseTo(&complement_, ~static_cast<Word>(position));
  }

 private:
  Word complement_ = 0;
};

struct Faults {
  Earliest nan;        // An index into the input.
  Earliest key;        // A row.
  Earliest offset;     // An index into the offsets.
  Earliest overflow;   // A group.
  Earliest undecided;  // A group. No fault: it tells the GPU's exact finalizer that it has work.
  int64_t value = 0;   // Of that key or offset.

  // Whichever comes first in the input, so that its chunks cannot change the answer. `columns`
  // elements share a key.
  WARPFOLD_INLINE Fault First(int64_t columns) const {
    if (offset.found()) return {Fault::Kind::kOffset, offset.position(), value};
    if (key.found() && (!nan.found() || key.position() <= nan.position() / columns)) {
      return {Fault::Kind::kKey, key.position(), value};
    }
    if (nan.found()) return {Fault::Kind::kNan, nan.position()};
    return overflow.found() ? Fault{Fault::Kind::kOverflow, overflow.position()} : Fault{};
  }
};

// The results of one operation.
struct Plane {
  void* values = nullptr;
  Verdict* verdicts = nullptr;  // Null if neither the caller nor a kernel will read them.
  // How values are stored. Every type of eight bytes takes Outcome::bits as they are.
  DType dtype = DType::kU64;

  // These two are for eight bytes to a value, whatever the result's type.
  static int64_t Bytes(int64_t count) {
    return SaturatingProduct(count, sizeof(uint64_t) + sizeof(Verdict));
  }
  static Plane At(std::byte* bytes, int64_t count) {
    return {bytes, reinterpret_cast<Verdict*>(bytes + count * sizeof(uint64_t))};
  }
  WARPFOLD_INLINE uint64_t* words() const { return static_cast<uint64_t*>(values); }

  WARPFOLD_INLINE void Write(int64_t index, Outcome outcome) const {
    if (dtype == DType::kBool || (IsFloat(dtype) && dtype != DType::kF64)) {
      StoreNarrow(dtype, values, index, outcome.bits);
    } else {
      words()[index] = outcome.bits;
    }
    if (verdicts == nullptr) return;
    verdicts[index] = outcome.verdict == Verdict::kOverflow ? Verdict::kNull : outcome.verdict;
  }

  // Stores Outcome::bits as a bool, an f16, a bf16 or an f32.
  WARPFOLD_NOINLINE static void StoreNarrow(DType dtype, void* values, int64_t index,
                                            uint64_t bits) {
    if (dtype == DType::kBool) {
      static_cast<uint8_t*>(values)[index] = static_cast<uint8_t>(bits);
    } else if (const uint32_t narrow = NarrowBits(dtype, FromBits(bits)); dtype == DType::kF32) {
      static_cast<uint32_t*>(values)[index] = narrow;
    } else {
      static_cast<uint16_t*>(values)[index] = static_cast<uint16_t>(narrow);
    }
  }
};

// The most operations of one request that a state serves.
inline constexpr int kStateOps = [] {
  int count = 0;
  for (const OpInfo& row : kOps) count += row.method == Method::kState ? 1 : 0;
  return count;
}();

// Each operation has a plane, with room for every group.
struct Output {
  Faults* faults = nullptr;
  int op_count = 0;
  Op ops[kStateOps] = {};  // NOLINT(*-invalid-enum-default-initialization)
  Plane planes[kStateOps];

  WARPFOLD_INLINE Verdict verdict(int plane, int64_t group) const {
    return planes[plane].verdicts[group];
  }

  WARPFOLD_INLINE void Write(int plane, int64_t group, Outcome outcome) const {
    planes[plane].Write(group, outcome);
    if (outcome.verdict == Verdict::kOverflow) faults->overflow.Note(group);
    if (outcome.verdict == Verdict::kUndecided) faults->undecided.Note(group);
  }
};

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_REDUCERS_OUTPUT_H_
