// A state of counters and sums, as integers that merge by plain addition.
//
// They are the state's words after its extremes, with the carries settled, so 2^31 of them can be
// added. Only the first word of a sum differs: its two flags become two counts of 32 bits.

#ifndef WARPFOLD_KERNELS_BACKEND_PASSES_SUMMABLE_WORDS_H_
#define WARPFOLD_KERNELS_BACKEND_PASSES_SUMMABLE_WORDS_H_

#include <cstdint>

#include "kernels/backend/work.h"

namespace warpfold::core {

// For each word of each group: moves it between a table and the summable form.
struct MoveSummableWords {
  Layout layout;
  Table table;
  const int64_t* from = nullptr;  // One of these two is null.
  int64_t* to = nullptr;

  WARPFOLD_INLINE static int PerGroup(const Layout& layout) {
    return layout.words - layout.arbiter_words;
  }

  WARPFOLD_INLINE void operator()(int64_t i) const {
    const int index = layout.arbiter_words + static_cast<int>(i % PerGroup(layout));
    bool flags = false;
    AllReducers::ForEach(layout.reducers, [&]<class R>(R) {
      flags |= R::kKind == Kind::kSum && layout.slot(R::kId).offset == index;
    });
    Word& word = table[i / PerGroup(layout)][index];
    if (to != nullptr) {
      to[i] = static_cast<int64_t>(flags ? (word & kPlusInfinity) | (word >> 1 & 1) << 32 : word);
      return;
    }
    const auto sum = static_cast<Word>(from[i]);
    word = flags ? ((sum & kDigitMask) != 0 ? kPlusInfinity : 0) |
                       (sum >> 32 != 0 ? kMinusInfinity : 0)
                 : sum;
  }
};

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_BACKEND_PASSES_SUMMABLE_WORDS_H_
