// Changes to a whole state in memory. `Access` is Exclusive, or one of the GPU's atomic policies.

#ifndef WARPFOLD_KERNELS_REDUCERS_UPDATE_H_
#define WARPFOLD_KERNELS_REDUCERS_UPDATE_H_

#include <cstdint>
#include <type_traits>

#include "kernels/exact/long_sum.h"
#include "kernels/exact/portable.h"
#include "kernels/exact/words.h"
#include "kernels/reducers/accumulator.h"
#include "kernels/reducers/layout.h"
#include "kernels/reducers/reducers.h"

namespace warpfold::core {

template <class Access>
WARPFOLD_INLINE void OfferExtreme(Extreme candidate, const Layout& layout, Words state, Slot slot) {
  if constexpr (std::is_same_v<Access, Exclusive>) {
    candidate.MergeInto(state + slot.offset);
  } else {
    Access::Offer(candidate, state + slot.offset, state + (layout.words + slot.offset));
  }
}

// Merges what an accumulator holds, apart from its sink, into a state.
template <class Access, class R, class Sink>
WARPFOLD_INLINE void Deposit(const Accumulator<R, Sink>& gathered, const Layout& layout,
                             Words state) {
  const Slot slot = layout.slot(R::kId);
  if constexpr (R::kKind == Kind::kCounter) {
    if (gathered.count != 0) Access::Add(&state[slot.offset], gathered.count);
  } else if constexpr (R::kKind == Kind::kExtreme) {
    OfferExtreme<Access>(gathered.extreme, layout, state, slot);
  } else {
    LongSum<Access>(state, slot).AddSpecials(gathered.specials);
  }
}

// Takes one pair straight into R's part of a state.
template <class R, class Access, class V>
WARPFOLD_INLINE void AddPair(const Layout& layout, Words state, V a, V b, int64_t position) {
  Accumulator<R, LongSum<Access>> one{.sink = {state, layout.slot(R::kId)}};
  one.Add(a, b, position, layout.options);
  Deposit<Access>(one, layout, state);
}

// Leaves the carries pending.
template <class Access>
WARPFOLD_INLINE void MergeState(const Layout& layout, ConstWords from, Words to) {
  AllReducers::ForEach(layout.reducers, [&]<class R>(R) {
    const Slot slot = layout.slot(R::kId);
    if constexpr (R::kKind == Kind::kExtreme) {
      OfferExtreme<Access>(Extreme::Read(from + slot.offset), layout, to, slot);
    } else {
      WARPFOLD_NO_UNROLL
      for (int i = slot.offset; i < slot.offset + slot.words; ++i) {
        const Word word = from[i];
        if (word == 0) continue;
        if (R::kKind == Kind::kSum && i == slot.offset) {
          Access::Or(&to[i], static_cast<uint32_t>(word));
        } else {
          Access::Add(&to[i], word);
        }
      }
    }
  });
}

// Settles the carries of every sum.
WARPFOLD_INLINE void Normalize(const Layout& layout, Words state) {
  AllReducers::ForEach(layout.reducers, [&]<class R>(R) {
    if constexpr (R::kKind == Kind::kSum) Normalize(state, layout.slot(R::kId));
  });
}

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_REDUCERS_UPDATE_H_
