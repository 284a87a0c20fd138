// Highway compiles this file once for each instruction set. Rows are widened to doubles, and each
// reducer then walks down them with a vector of cells in registers. The loops along a row are
// plain ones, which the compiler vectorizes.

#include "kernels/cpu/tile.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <type_traits>

#include "kernels/exact/element.h"
#include "kernels/exact/error_free.h"
#include "kernels/exact/result_format.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/tile.cc"
#include <hwy/foreach_target.h>
// Must follow foreach_target.h.
#include <hwy/cache_control.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace warpfold::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using core::Reducer;

constexpr int kCacheLine = 64;
constexpr hn::CappedTag<double, 8> kTag;
constexpr hn::RebindToSigned<decltype(kTag)> kIntegers;
using Vector = hn::Vec<decltype(kTag)>;

// Some rows of a tile as doubles, padded with zeros.
struct Grid {
  const double* values;
  int rows;
  int pitch;
  bool first;
};

// The address may lie beyond the array, which does a prefetch no harm.
HWY_INLINE void Prefetch(const std::byte* data, int64_t offset) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  hwy::Prefetch(reinterpret_cast<const std::byte*>(reinterpret_cast<uintptr_t>(data) + offset));
}

template <class E>
HWY_NOINLINE void Widen(const Tile& tile, const TileRows& rows, double* HWY_RESTRICT values) {
  using Stored = typename E::Stored;
  constexpr int64_t kBytes = sizeof(Stored);
  const std::byte* HWY_RESTRICT const data = tile.data;
  const int width = tile.width;
  const int64_t pitch = tile.pitch();
  const int count = rows.count;
  for (int row = 0; width != pitch && row < count; ++row) {
    std::fill_n(&values[(row + 1) * pitch - 8], 8, 0.0);
  }
  if (tile.stride == 1 && width >= 8) {
    for (int row = 0; row < count; ++row) {
      const int64_t ahead = rows.ahead[row] * kBytes;
      for (int i = 0; i < width * kBytes; i += kCacheLine) Prefetch(data, ahead + i);
      Prefetch(data, ahead + (width - 1) * kBytes);
      const int64_t start = rows.offsets[row];
      for (int cell = 0; cell < width; ++cell) {
        values[row * pitch + cell] = E::Widen(core::LoadStored<Stored>(data, start + cell));
      }
    }
    return;
  }
  // No vector could load these rows, so it takes a cell at a time.
  for (int cell = 0; cell < width; ++cell) {
    const int64_t start = cell * tile.stride;
    for (int row = 0; row < count; ++row) {
      Prefetch(data, (start + rows.ahead[row]) * kBytes);
      values[row * pitch + cell] =
          E::Widen(core::LoadStored<Stored>(data, start + rows.offsets[row]));
    }
  }
}

// As core::TwoSum(). It adds x to `total`, and returns the error.
HWY_INLINE Vector AddExactly(Vector& total, Vector x) {
  const Vector sum = hn::Add(total, x);
  const Vector taken = hn::Sub(sum, total);
  const Vector error = hn::Add(hn::Sub(total, hn::Sub(sum, taken)), hn::Sub(x, taken));
  total = sum;
  return error;
}

// As core::Bounded::Add().
HWY_NOINLINE void AddGrid(const Grid& grid, TileSums& sums) {
  for (int cell = 0; cell < grid.pitch; cell += static_cast<int>(hn::Lanes(kTag))) {
    Vector high = grid.first ? hn::Zero(kTag) : hn::Load(kTag, &sums.high[cell]);
    Vector low = grid.first ? hn::Zero(kTag) : hn::Load(kTag, &sums.low[cell]);
    Vector radius = grid.first ? hn::Zero(kTag) : hn::Load(kTag, &sums.radius[cell]);
    for (int row = 0; row < grid.rows; ++row) {
      const Vector x = hn::Load(kTag, &grid.values[row * grid.pitch + cell]);
      radius = hn::Add(radius, hn::Abs(AddExactly(low, AddExactly(high, x))));
    }
    hn::Store(high, kTag, &sums.high[cell]);
    hn::Store(low, kTag, &sums.low[cell]);
    hn::Store(radius, kTag, &sums.radius[cell]);
  }
}

template <class Term>
HWY_NOINLINE void AddTerms(Grid grid, Term term, TileSums& sums) {
  alignas(64) double terms[TileRows::kMostElements];
  // NOLINTNEXTLINE(clang-analyzer-core.CallAndMessage): Widen() has filled the grid.
  for (int i = 0; i < grid.rows * grid.pitch; ++i) terms[i] = term(grid.values[i]);
  grid.values = terms;
  AddGrid(grid, sums);
}

void AddSquares(DType dtype, Grid grid, TileSums& sums) {
  const auto square = [](double x) { return x * x; };
  AddTerms(grid, square, sums);
  if (core::Holds(DType::kF32, dtype)) return;
  // An error that no double may hold becomes a NaN, which leaves its cell undecided.
  const auto error = [](double x) {
    const core::Split product = core::TwoProduct(x, x);
    return x != 0 && product.rounded < core::kExactProductFloor ? double{NAN} : product.error;
  };
  grid.first = false;
  AddTerms(grid, error, sums);
}

// The keys are those of reducer::Min and reducer::Max. Rows need not come in order of position.
template <bool kLeast>
HWY_NOINLINE void Search(const Grid& grid, const int64_t* positions, TileExtremes& extremes) {
  const auto greatest = hn::Set(kIntegers, INT64_MAX);
  for (int cell = 0; cell < grid.pitch; cell += static_cast<int>(hn::Lanes(kTag))) {
    auto best = grid.first ? hn::Not(greatest) : hn::Load(kIntegers, &extremes.key[cell]);
    auto place = grid.first ? greatest : hn::Load(kIntegers, &extremes.position[cell]);
    for (int row = 0; row < grid.rows; ++row) {
      const Vector x = hn::Load(kTag, &grid.values[row * grid.pitch + cell]);
      const auto bits = hn::BitCast(kIntegers, x);
      const auto order = hn::Xor(bits, hn::And(hn::BroadcastSignBit(bits), greatest));
      const auto key = hn::IfThenElse(hn::RebindMask(kIntegers, hn::Eq(x, x)),
                                      kLeast ? hn::Not(order) : order, greatest);
      const auto position = hn::Set(kIntegers, positions[row]);
      const auto beats =
          hn::Or(hn::Gt(key, best), hn::And(hn::Eq(key, best), hn::Lt(position, place)));
      best = hn::IfThenElse(beats, key, best);
      place = hn::IfThenElse(beats, position, place);
    }
    hn::Store(best, kIntegers, &extremes.key[cell]);
    hn::Store(place, kIntegers, &extremes.position[cell]);
  }
}

// x + y as a double that rounds to the result's type as the exact sum does.
template <bool kNarrow>
HWY_INLINE double Joined(double x, double y) {
  if constexpr (!kNarrow) return x + y;
  // As core::ToOdd(), with no branch: it rounds toward zero, and then sets the last bit.
  const core::Split sum = core::TwoSum(x, y);
  const uint64_t bits = core::ToBits(sum.rounded);
  const uint64_t inward = (bits ^ core::ToBits(sum.error)) >> 63;
  return sum.error == 0 ? sum.rounded : core::FromBits((bits - inward) | 1);
}

// Gives each quotient in the form of Joined(), or a NaN if it is undecided.
template <bool kNarrow, bool kDivides>
HWY_NOINLINE void Divide(const TileSums& sums, int pitch, double n, double* HWY_RESTRICT results) {
  for (int cell = 0; cell < pitch; ++cell) {
    double first = sums.high[cell];
    double second = sums.low[cell];
    double reach = 0;
    if constexpr (kDivides) {
      // Two steps of long division, whose remainders are exact. If nothing is left over, the
      // quotient is first + second. Otherwise `second` is off by two roundings or an underflow.
      const core::Split sum = core::TwoSum(first, second);
      first = sum.rounded / n;
      const core::Split rest = core::TwoSum(std::fma(-first, n, sum.rounded), sum.error);
      second = rest.rounded / n;
      const double left = std::fabs(rest.error) + std::fabs(std::fma(-second, n, rest.rounded));
      reach = left == 0 ? 0 : std::fabs(second) * 0x1p-50 + core::Bounded::kTiny;
    }
    // Rounding keeps order, so if both ends give one result, so does every point between them.
    const double lower = Joined<kNarrow>(first, second - reach);
    const double upper = kDivides ? Joined<kNarrow>(first, second + reach) : lower;
    const double size = std::fabs(first) + std::fabs(second);
    const double agreed = lower == upper ? lower + 0.0 : double{NAN};
    const double bounded = size < core::kSummableBound ? agreed : double{NAN};
    results[cell] = sums.radius[cell] == 0 ? bounded : double{NAN};
  }
}

template <DType kTo>
HWY_INLINE double Rounded(double odd) {
  if constexpr (kTo == DType::kF32) return static_cast<float>(odd);
  return core::RoundTo(kTo, {odd, 0});
}

// As Plane::Write(), for the values.
// NOLINTBEGIN(clang-analyzer-core.CallAndMessage): the results fill the pitch, so the width too.
template <DType kTo>
HWY_NOINLINE HWY_FLATTEN void Store(const Tile& tile, const double* HWY_RESTRICT results,
                                    const core::Plane& plane) {
  const int width = tile.width;
  const int64_t step = tile.step;
  if (kTo == DType::kF64 || plane.dtype != kTo) {
    uint64_t* const words = plane.words() + tile.index;
    for (int i = 0; i < width; ++i) words[i * step] = core::ToBits(Rounded<kTo>(results[i]));
    return;
  }
  using Stored = std::conditional_t<kTo == DType::kF32, uint32_t, uint16_t>;
  Stored* const values = static_cast<Stored*>(plane.values) + tile.index;
  for (int i = 0; i < width; ++i) {
    values[i * step] = static_cast<Stored>(core::NarrowBits(kTo, Rounded<kTo>(results[i])));
  }
}
// NOLINTEND(clang-analyzer-core.CallAndMessage)

template <DType kTo>
void DivideAndStore(const Tile& tile, const TileSums& sums, int64_t divisor,
                    const core::Plane& plane, double* results) {
  constexpr bool kNarrow = kTo != DType::kF64;
  const auto divide = divisor == 1 ? Divide<kNarrow, false> : Divide<kNarrow, true>;
  divide(sums, tile.pitch(), static_cast<double>(divisor), results);
  Store<kTo>(tile, results, plane);
}

}  // namespace

void AddRows(const core::Layout& layout, const Tile& tile, const TileRows& rows, bool first,
             TileTotals& totals) {
  alignas(64) double values[TileRows::kMostElements];
  core::VisitElement(layout.a, [&]<class E>(E) {
    if constexpr (core::kHolds<double, E>) Widen<E>(tile, rows, values);
  });
  const Grid grid{values, rows.count, tile.pitch(), first};
  TileReducers::ForEach(layout.reducers, [&]<class R>(R) {
    if constexpr (R::kKind == core::Kind::kExtreme) {
      Search<R::kId == Reducer::kMin>(grid, rows.positions, totals.extremes(R::kId));
    } else if constexpr (R::kKind == core::Kind::kCounter) {
      const auto passes = [](double x) {
        return R::Test(core::Real<double>{x}, core::Real<double>{x}, {}) ? 1.0 : 0.0;
      };
      AddTerms(grid, passes, totals.sums(R::kId));
    } else if constexpr (R::kId == Reducer::kSumSquares) {
      AddSquares(layout.a, grid, totals.sums(R::kId));
    } else if constexpr (R::kId == Reducer::kSumAbs) {
      const auto size = [](double x) { return std::fabs(x); };
      AddTerms(grid, size, totals.sums(R::kId));
    } else {
      AddGrid(grid, totals.sums(R::kId));
    }
  });
}

int WriteQuotients(const Tile& tile, const TileSums& sums, int64_t divisor, DType to,
                   const core::Plane& plane, int* undecided) {
  alignas(64) double results[Tile::kMostWidth];
  const auto write = to == DType::kF32    ? DivideAndStore<DType::kF32>
                     : to == DType::kBF16 ? DivideAndStore<DType::kBF16>
                     : to == DType::kF16  ? DivideAndStore<DType::kF16>
                                          : DivideAndStore<DType::kF64>;
  write(tile, sums, divisor, plane, results);
  if (plane.verdicts != nullptr) {
    core::Verdict* const verdicts = plane.verdicts + tile.index;
    for (int i = 0; i < tile.width; ++i) verdicts[i * tile.step] = core::Verdict::kValid;
  }
  int count = 0;
  for (int cell = 0; cell < tile.pitch(); cell += static_cast<int>(hn::Lanes(kTag))) {
    const Vector x = hn::Load(kTag, &results[cell]);
    if (hn::AllTrue(kTag, hn::Eq(x, x))) continue;
    for (int i = cell; i < std::min(cell + static_cast<int>(hn::Lanes(kTag)), tile.width); ++i) {
      if (std::isnan(results[i])) undecided[count++] = i;
    }
  }
  return count;
}

}  // namespace warpfold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace warpfold::cpu {

HWY_EXPORT(AddRows);
HWY_EXPORT(WriteQuotients);

void AddTileRows(const core::Layout& layout, const Tile& tile, const TileRows& rows, bool first,
                 TileTotals& totals) {
  HWY_DYNAMIC_DISPATCH(AddRows)(layout, tile, rows, first, totals);
}

int WriteTileQuotients(const Tile& tile, const TileSums& sums, int64_t divisor, DType to,
                       const core::Plane& plane, int* undecided) {
  return HWY_DYNAMIC_DISPATCH(WriteQuotients)(tile, sums, divisor, to, plane, undecided);
}

}  // namespace warpfold::cpu
#endif
