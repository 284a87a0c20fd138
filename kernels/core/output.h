// Where the kernels of a grouped reduction leave results, and what they found wrong.

#ifndef WARPFOLD_KERNELS_CORE_OUTPUT_H_
#define WARPFOLD_KERNELS_CORE_OUTPUT_H_

#include <cstddef>
#include <cstdint>

#include "kernels/core/atomic.h"
#include "kernels/core/layout.h"
#include "kernels/core/operations.h"
#include "kernels/core/outcome.h"
#include "kernels/core/portable.h"

namespace warpfold::core {

// The least position that any thread has noted. All zeros means none.
class Earliest {
 public:
  WARPFOLD_INLINE bool found() const { return complement_ != 0; }
  int64_t position() const { return static_cast<int64_t>(~complement_); }

  WARPFOLD_INLINE void Note(int64_t position) {
    RaiseTo(&complement_, ~static_cast<Word>(position));
  }

 private:
  Word complement_ = 0;
};

struct Faults {
  Earliest nan;        // An index into the input.
  Earliest key;        // A row.
  Earliest overflow;   // A group.
  Earliest undecided;  // A group. No fault: it tells the GPU's exact finalizer that it has work.
};

// The results of one operation.
struct Plane {
  uint64_t* values = nullptr;
  Verdict* verdicts = nullptr;

  static int64_t Bytes(int64_t count) {
    return SaturatingProduct(count, sizeof(uint64_t) + sizeof(Verdict));
  }
  static Plane At(std::byte* bytes, int64_t count) {
    auto* const values = reinterpret_cast<uint64_t*>(bytes);
    return {values, reinterpret_cast<Verdict*>(values + count)};
  }

  WARPFOLD_INLINE void Write(int64_t index, Outcome outcome) const {
    values[index] = outcome.bits;
    verdicts[index] = outcome.verdict;
  }
};

inline constexpr int kOpCount = static_cast<int>(kOps.size());

// Each operation has a plane of values and a plane of verdicts, with room for `capacity` groups.
struct Output {
  uint64_t* values = nullptr;
  Verdict* verdicts = nullptr;
  int64_t capacity = 0;
  Faults* faults = nullptr;
  int op_count = 0;
  Op ops[kOpCount] = {};

  WARPFOLD_INLINE Plane operator[](int plane) const {
    return {values + plane * capacity, verdicts + plane * capacity};
  }

  WARPFOLD_INLINE Verdict verdict(int plane, int64_t group) const {
    return verdicts[plane * capacity + group];
  }

  WARPFOLD_INLINE void Write(int plane, int64_t group, Outcome outcome) const {
    (*this)[plane].Write(group, outcome);
    if (outcome.verdict == Verdict::kOverflow) faults->overflow.Note(group);
    if (outcome.verdict == Verdict::kUndecided) faults->undecided.Note(group);
  }
};

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_CORE_OUTPUT_H_
