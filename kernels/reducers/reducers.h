// The reducers, written once for the host and the device.
//
// A reducer only says what one pair of elements contributes; kernels own every loop. In a request
// with one array, b is a. There are three kinds, and each kind merges exactly in any order:
//   a counter counts the pairs that pass Test();
//   an extreme keeps the greatest Key(), and the first position that has it;
//   a sum adds up a term, exactly.

#ifndef WARPFOLD_KERNELS_REDUCERS_REDUCERS_H_
#define WARPFOLD_KERNELS_REDUCERS_REDUCERS_H_

#include <cmath>
#include <cstdint>
#include <type_traits>

#include "kernels/exact/elementary.h"
#include "kernels/exact/long_sum.h"
#include "kernels/exact/portable.h"
#include "kernels/exact/value.h"
#include "kernels/exact/words.h"
#include "kernels/reducers/layout.h"

namespace warpfold::core {

enum class Kind : uint8_t { kCounter, kExtreme, kSum };

// The state of an extreme: two words, which are zero while there is no element.
struct Extreme {
  Word key = 0;
  Word earliness = 0;  // ~position, so that the better candidate is greater in both words.

  WARPFOLD_INLINE static Extreme At(int64_t position, Word key) {
    return {key, ~static_cast<Word>(position)};
  }
  WARPFOLD_INLINE static Extreme Read(ConstWords words) { return {words[0], words[1]}; }

  WARPFOLD_INLINE bool empty() const { return earliness == 0; }
  WARPFOLD_INLINE int64_t position() const { return static_cast<int64_t>(~earliness); }
  WARPFOLD_INLINE bool Beats(Extreme other) const {
    return key > other.key || (key == other.key && earliness > other.earliness);
  }
  WARPFOLD_INLINE void Merge(Extreme other) {
    if (other.Beats(*this)) *this = other;
  }
  WARPFOLD_INLINE void MergeInto(Words words) const {
    if (!Beats(Read(words))) return;
    words[0] = key;
    words[1] = earliness;
  }
};

// NaN beats every number, for a minimum too. FromOrder() turns it and its complement into NaNs.
inline constexpr Word kNanKey = ~Word{0};

// The terms of sums. AddTo() is for finite operands, and Ieee() for the others.
namespace term {

struct Plain {
  static constexpr bool kMultiplies = false;
  static constexpr BitRange Range(BitRange x, BitRange /*y*/) { return x; }
  WARPFOLD_INLINE static double Ieee(double x, double /*y*/) { return x; }
  template <class V, class Sink>
  WARPFOLD_INLINE static void AddTo(V x, V /*y*/, Sink& sink) {
    x.AddTo(sink);
  }
};

struct Magnitude {
  static constexpr bool kMultiplies = false;
  static constexpr BitRange Range(BitRange x, BitRange /*y*/) { return x; }
  WARPFOLD_INLINE static double Ieee(double x, double /*y*/) { return std::fabs(x); }
  template <class V, class Sink>
  WARPFOLD_INLINE static void AddTo(V x, V /*y*/, Sink& sink) {
    x.NegatedIf(x.x < 0).AddTo(sink);
  }
};

struct Product {
  static constexpr bool kMultiplies = true;
  static constexpr BitRange Range(BitRange x, BitRange y) {
    return {x.low + y.low, x.high + y.high};
  }
  WARPFOLD_INLINE static double Ieee(double x, double y) { return x * y; }
  template <class V, class Sink>
  WARPFOLD_INLINE static void AddTo(V x, V y, Sink& sink) {
    x.template AddProductTo<1>(y, sink);
  }
};

// x - y is not exact in a double, but its sign is.
struct AbsDiff {
  static constexpr bool kMultiplies = false;
  static constexpr BitRange Range(BitRange x, BitRange y) {
    return {Least(x.low, y.low), Greatest(x.high, y.high) + 1};
  }
  WARPFOLD_INLINE static double Ieee(double x, double y) { return std::fabs(x - y); }
  template <class V, class Sink>
  WARPFOLD_INLINE static void AddTo(V x, V y, Sink& sink) {
    const bool below = x.Minus(y) < 0;
    x.NegatedIf(below).AddTo(sink);
    y.NegatedIf(!below).AddTo(sink);
  }
};

// As x^2 - 2xy + y^2: the cancellation is harmless in an exact sum.
struct SquaredDiff {
  static constexpr bool kMultiplies = true;
  static constexpr BitRange Range(BitRange x, BitRange y) {
    return Product::Range(AbsDiff::Range(x, y), AbsDiff::Range(x, y));
  }
  WARPFOLD_INLINE static double Ieee(double x, double y) { return std::fabs(x - y); }
  template <class V, class Sink>
  WARPFOLD_INLINE static void AddTo(V x, V y, Sink& sink) {
    x.template AddProductTo<1>(x, sink);
    x.template AddProductTo<-2>(y, sink);
    y.template AddProductTo<1>(y, sink);
  }
};

// log2|x|. It is the one term that is not exact, but it is the same number wherever it is computed.
// Saved states hold sums of it, so that number must never change.
struct Log {
  static constexpr bool kMultiplies = false;
  static constexpr BitRange Range(BitRange /*x*/, BitRange /*y*/) { return {-128, 11}; }
  WARPFOLD_INLINE static double Ieee(double x, double /*y*/) {
    return x == 0 ? -double{INFINITY} : std::fabs(x);
  }
  template <class V, class Sink>
  WARPFOLD_INLINE static void AddTo(V x, V /*y*/, Sink& sink) {
    const Logarithm log = Log2(x.NegatedIf(x.x < 0).Exact());
    WARPFOLD_NO_UNROLL
    for (int i = 0; i < 3; ++i) {
      const double part = i == 0 ? log.whole : i == 1 ? log.fraction.rounded : log.fraction.error;
      sink.Add(rint(part * 0x1p128) * 0x1p-128);
    }
  }
};

}  // namespace term

enum class Reads : uint8_t { kA, kB, kBoth };

template <Reducer kReducer, Kind kOfKind, Reads kArrays>
struct ReducerBase {
  static constexpr Reducer kId = kReducer;
  static constexpr Kind kKind = kOfKind;
  static constexpr Reads kReads = kArrays;
};

template <Reducer kReducer, class T, Reads kArrays>
struct SumOf : ReducerBase<kReducer, Kind::kSum, kArrays> {
  using Term = T;
  // Whether a zero adds nothing, so that kernels can pad with zeros.
  static constexpr bool kIgnoresZero = !std::is_same_v<T, term::Log>;

  // The term's operands.
  template <class V>
  WARPFOLD_INLINE static constexpr V X(V a, V b) {
    return kArrays == Reads::kB ? b : a;
  }
  template <class V>
  WARPFOLD_INLINE static constexpr V Y(V a, V b) {
    return kArrays == Reads::kA ? a : b;
  }

  // Adds the term to `sink`, or if it is not finite, notes it in `specials`.
  template <class V, class Sink>
  WARPFOLD_INLINE static void Add(V a, V b, Sink& sink, uint32_t& specials) {
    const V x = X(a, b);
    const V y = Y(a, b);
    if (x.IsFinite() && y.IsFinite() && (kIgnoresZero || x.x != 0)) {
      Term::AddTo(x, y, sink);
    } else {
      specials |= SpecialsOf(Term::Ieee(x.x, y.x));
    }
  }
};

namespace reducer {

struct Count : ReducerBase<Reducer::kCount, Kind::kCounter, Reads::kA> {
  template <class V>
  WARPFOLD_INLINE static bool Test(V /*a*/, V /*b*/, const ReducerOptions& /*options*/) {
    return true;
  }
};

struct Nans : ReducerBase<Reducer::kNans, Kind::kCounter, Reads::kA> {
  template <class V>
  WARPFOLD_INLINE static bool Test(V a, V /*b*/, const ReducerOptions& /*options*/) {
    return a.IsNan();
  }
};

struct Infinities : ReducerBase<Reducer::kInfinities, Kind::kCounter, Reads::kA> {
  template <class V>
  WARPFOLD_INLINE static bool Test(V a, V /*b*/, const ReducerOptions& /*options*/) {
    return !a.IsFinite() && !a.IsNan();
  }
};

struct Nonzeros : ReducerBase<Reducer::kNonzeros, Kind::kCounter, Reads::kA> {
  template <class V>
  WARPFOLD_INLINE static bool Test(V a, V /*b*/, const ReducerOptions& /*options*/) {
    return a.x != 0;
  }
};

struct Negatives : ReducerBase<Reducer::kNegatives, Kind::kCounter, Reads::kA> {
  template <class V>
  WARPFOLD_INLINE static bool Test(V a, V /*b*/, const ReducerOptions& /*options*/) {
    return a.x < 0;
  }
};

struct Mismatches : ReducerBase<Reducer::kMismatches, Kind::kCounter, Reads::kBoth> {
  template <class V>
  WARPFOLD_INLINE static bool Test(V a, V b, const ReducerOptions& options) {
    const double tolerance = options.atol + options.rtol * std::fabs(double{b.x});
    const bool close = std::fabs(a.Minus(b)) <= tolerance;
    const bool same = a.x == b.x || (options.equal_nan && a.IsNan() && b.IsNan());
    return a.IsFinite() && b.IsFinite() ? !close : !same;
  }
};

struct FirstNan : ReducerBase<Reducer::kFirstNan, Kind::kExtreme, Reads::kBoth> {
  template <class V>
  WARPFOLD_INLINE static Word Key(V a, V b) {
    return a.IsNan() || b.IsNan() ? kNanKey : 0;
  }
};

struct Min : ReducerBase<Reducer::kMin, Kind::kExtreme, Reads::kA> {
  template <class V>
  WARPFOLD_INLINE static Word Key(V a, V /*b*/) {
    return a.IsNan() ? kNanKey : ~a.Order();
  }
};

struct Max : ReducerBase<Reducer::kMax, Kind::kExtreme, Reads::kA> {
  template <class V>
  WARPFOLD_INLINE static Word Key(V a, V /*b*/) {
    return a.IsNan() ? kNanKey : a.Order();
  }
};

struct MaxAbsDiff : ReducerBase<Reducer::kMaxAbsDiff, Kind::kExtreme, Reads::kBoth> {
  template <class V>
  WARPFOLD_INLINE static Word Key(V a, V b) {
    const double distance = std::fabs(a.Minus(b));
    return distance != distance ? kNanKey : OrderOf(distance);
  }
};

// For a max_abs_diff of a narrow type, which must not come from a distance rounded to nearest.
struct MaxOddDiff : ReducerBase<Reducer::kMaxOddDiff, Kind::kExtreme, Reads::kBoth> {
  template <class V>
  WARPFOLD_INLINE static Word Key(V a, V b) {
    const double distance = std::fabs(a.MinusToOdd(b));
    return distance != distance ? kNanKey : OrderOf(distance);
  }
};

using Sum = SumOf<Reducer::kSum, term::Plain, Reads::kA>;
using SumAbs = SumOf<Reducer::kSumAbs, term::Magnitude, Reads::kA>;
using SumSquares = SumOf<Reducer::kSumSquares, term::Product, Reads::kA>;
using SumLogs = SumOf<Reducer::kSumLogs, term::Log, Reads::kA>;
using SumB = SumOf<Reducer::kSumB, term::Plain, Reads::kB>;
using SumSquaresB = SumOf<Reducer::kSumSquaresB, term::Product, Reads::kB>;
using Dot = SumOf<Reducer::kDot, term::Product, Reads::kBoth>;
using SumSquaredDiff = SumOf<Reducer::kSumSquaredDiff, term::SquaredDiff, Reads::kBoth>;
using SumAbsDiff = SumOf<Reducer::kSumAbsDiff, term::AbsDiff, Reads::kBoth>;

}  // namespace reducer

template <class... Rs>
struct ReducerList {
  static constexpr ReducerSet kSet{Rs::kId...};

  // Calls visit(R{}) for each reducer R of the list that is in `set`.
  template <class Visitor>
  WARPFOLD_INLINE static constexpr void ForEach(ReducerSet set, Visitor&& visit) {
    ((set.Has(Rs::kId) ? visit(Rs{}) : void()), ...);
  }
};

// In the order of their slots: the extremes first.
using AllReducers =
    ReducerList<reducer::FirstNan, reducer::Min, reducer::Max, reducer::MaxAbsDiff,
                reducer::MaxOddDiff, reducer::Count, reducer::Nans, reducer::Infinities,
                reducer::Nonzeros, reducer::Negatives, reducer::Mismatches, reducer::Sum,
                reducer::SumAbs, reducer::SumSquares, reducer::SumLogs, reducer::SumB,
                reducer::SumSquaresB, reducer::Dot, reducer::SumSquaredDiff, reducer::SumAbsDiff>;

// Whether the NaN policy lets R see this pair.
template <class R, class V>
WARPFOLD_INLINE bool TakesPart(V a, V b, const ReducerOptions& options) {
  return R::kId == Reducer::kNans || options.nan != NanPolicy::kSkip || !(a.IsNan() || b.IsNan());
}

// Whether R's result depends on the second array.
template <class R>
WARPFOLD_INLINE bool NeedsB(const Layout& layout) {
  return layout.paired && (R::kReads != Reads::kA || layout.options.nan == NanPolicy::kSkip);
}

// Gives each of the layout's reducers a slot, for the layout's types.
constexpr void AssignSlots(Layout& layout) {
  const BitRange a = Info(layout.a).range;
  const BitRange b = Info(layout.b).range;
  layout.words = 0;
  layout.arbiter_words = 0;
  AllReducers::ForEach(layout.reducers, [&]<class R>(R) {
    Slot slot{.words = R::kKind == Kind::kCounter ? 1 : 2};
    if constexpr (R::kKind == Kind::kSum) slot = SumSlot(R::Term::Range(R::X(a, b), R::Y(a, b)));
    slot.offset = static_cast<int16_t>(layout.words);
    layout.slots[static_cast<int>(R::kId)] = slot;
    layout.words += slot.words;
    if (R::kKind == Kind::kExtreme) layout.arbiter_words = layout.words;
  });
}

// The largest slot: that of a sum of squared differences of doubles.
inline constexpr int kMaxSlotWords =
    SumSlot(term::SquaredDiff::Range(Info(DType::kF64).range, Info(DType::kF64).range)).words;

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_REDUCERS_REDUCERS_H_
