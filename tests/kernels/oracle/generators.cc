#include "tests/kernels/oracle/generators.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <iterator>
#include <map>
#include <variant>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "tests/kernels/oracle/number.h"

namespace warpfold::test {
namespace {

using Patterns = std::vector<uint64_t>;

// Draws single elements of one type.
class Source {
 public:
  Source(DType dtype, Random& random) : format(dtype), random_(random) {}

  int Int(int least, int most) { return static_cast<int>(Between(random_, least, most)); }
  bool OneIn(int n) { return Int(1, n) == 1; }
  uint64_t Bits(int width) { return random_() >> (64 - width); }
  uint64_t AnySign(uint64_t pattern) { return OneIn(2) ? format.Negate(pattern) : pattern; }
  void Shuffle(Patterns& patterns) { std::shuffle(patterns.begin(), patterns.end(), random_); }

  uint64_t Normal() {
    return format.Encode(std::ldexp(normal_(random_), format.is_float() ? 0 : format.high() / 2));
  }
  uint64_t Heavy() { return AnySign(format.Encode(std::exp(4 * normal_(random_)))); }
  uint64_t Wide() {
    uint64_t pattern = Bits(format.bits());
    while (format.is_float() && (pattern & ~format.sign_bit()) > format.largest()) {
      pattern = Bits(format.bits());
    }
    return pattern;
  }
  // In [2^exponent, 2^(exponent + 1)), as far as the type reaches.
  uint64_t InBinade(int exponent) {
    return AnySign(format.Encode(false, Bits(64) | uint64_t{1} << 63, exponent - 63));
  }
  uint64_t NearLargest() { return format.largest() - Bits(std::min(2, format.precision())); }
  uint64_t Infinity() const { return format.Encode(HUGE_VAL); }
  // With any sign and payload, signalling ones too.
  uint64_t Nan() {
    const uint64_t candidate = (format.largest() + 1) | Bits(format.precision());
    const bool usable = format.is_float() && format.Decode(candidate).nan();
    return AnySign(usable ? candidate : format.Encode(NAN));
  }

  const Format format;

 private:
  Random& random_;
  std::normal_distribution<double> normal_;
};

using Generator = void (*)(Source&, Patterns&);

template <auto kDraw>
void Each(Source& source, Patterns& out) {
  for (uint64_t& x : out) x = (source.*kDraw)();
}

// Pairs x and -x, and one or two small values that make the whole sum.
template <auto kDraw>
void Cancelling(Source& source, Patterns& out) {
  size_t i = 0;
  for (; i + 2 < out.size(); i += 2) {
    out[i] = (source.*kDraw)();
    out[i + 1] = source.format.Negate(out[i]);
  }
  for (; i < out.size(); ++i) out[i] = source.AnySign(source.Bits(3));
  source.Shuffle(out);
}

// Few bits make a mean or a root land on ties between subnormals.
void Subnormal(Source& source, Patterns& out) {
  const int width = source.OneIn(2) ? 2 : source.format.precision();
  for (uint64_t& x : out) x = source.AnySign(source.Bits(width));
}

// The limits of the type. The sum of these often overflows.
void Top(Source& source, Patterns& out) {
  const Format& format = source.format;
  for (uint64_t& x : out) {
    x = !format.is_float() && source.OneIn(8) ? format.sign_bit()
                                              : source.AnySign(source.NearLargest());
  }
}

void OverflowOnTheWay(Source& source, Patterns& out) {
  for (size_t i = 0; i < (out.size() + 1) / 2; ++i) {
    const uint64_t x = source.NearLargest();
    out[out.size() - 1 - i] = source.format.Negate(x);
    out[i] = x;
  }
}

void HugeProducts(Source& source, Patterns& out) {
  const int top = source.format.high() / 2 + source.Int(-16, 2);
  for (uint64_t& x : out) x = source.InBinade(top - source.Int(0, 4));
}

// From products that lose their last bits to those that vanish.
void TinyProducts(Source& source, Patterns& out) {
  const int top = source.format.low() / 2 + source.Int(-8, source.format.precision());
  for (uint64_t& x : out) x = source.InBinade(top - source.Int(0, 4));
}

void MostlyZeros(Source& source, Patterns& out) {
  for (uint64_t& x : out) x = source.OneIn(100) ? source.Heavy() : 0;
}

void SignedZeros(Source& source, Patterns& out) {
  const uint64_t common = source.AnySign(0);
  for (uint64_t& x : out) x = source.OneIn(20) ? source.format.Negate(common) : common;
}

void AllEqual(Source& source, Patterns& out) { std::ranges::fill(out, source.Wide()); }

// A large mean and a tiny variance: the last bits of the squares decide it.
void Clustered(Source& source, Patterns& out) {
  const uint64_t center = source.InBinade(source.Int(0, source.format.high() / 4) + 2);
  for (uint64_t& x : out) x = center ^ source.Bits(2);
}

// In order of value, for floats through every binade down to zero and up again.
void Ascending(Source& source, Patterns& out) {
  const Format& format = source.format;
  const double step = 2 / static_cast<double>(out.size() + 1);
  for (size_t i = 0; i < out.size(); ++i) {
    const double t = step * static_cast<double>(i + 1) - 1;
    const auto magnitude = static_cast<uint64_t>(
        (format.is_unsigned() ? (t + 1) / 2 : std::abs(t)) * static_cast<double>(format.largest()));
    out[i] = t < 0 ? format.Negate(magnitude) : magnitude;
  }
}

void Descending(Source& source, Patterns& out) {
  Ascending(source, out);
  std::ranges::reverse(out);
}

// An outlier first, and its negative halfway, so that the small values make the sum.
void Outlier(Source& source, Patterns& out) {
  Each<&Source::Normal>(source, out);
  if (out.empty()) return;
  out[0] = source.InBinade(source.Int(source.format.high() / 4, source.format.high() - 1));
  out[out.size() / 2] = source.format.Negate(out[0]);
}

// Integers that a double cannot hold, many of which round alike.
void Beyond53Bits(Source& source, Patterns& out) {
  const uint64_t base = uint64_t{1} << source.Int(53, 62);
  for (uint64_t& x : out) x = source.format.Encode(source.OneIn(2), base + source.Bits(11), 0);
}

// About one in `kOneIn` elements is replaced, and at least one.
template <auto kDraw, int kOneIn, Generator kBase = Each<&Source::Normal>>
void With(Source& source, Patterns& out) {
  kBase(source, out);
  if (out.empty()) return;
  for (uint64_t& x : out) x = source.OneIn(kOneIn) ? (source.*kDraw)() : x;
  out[source.Bits(63) % out.size()] = (source.*kDraw)();
}

template <int kOneIn>
void NanAndInfinities(Source& source, Patterns& out) {
  With<&Source::Nan, kOneIn, With<&Source::Infinity, kOneIn>>(source, out);
  for (uint64_t& x : out) x = source.AnySign(x);
}

const std::map<std::string_view, Generator>& Table() {
  static const auto* const table = new std::map<std::string_view, Generator>{
      {"normal", Each<&Source::Normal>},
      {"heavy", Each<&Source::Heavy>},
      {"wide", Each<&Source::Wide>},
      {"cancelling heavy", Cancelling<&Source::Heavy>},
      {"cancelling wide", Cancelling<&Source::Wide>},
      {"subnormal", Subnormal},
      {"top", Top},
      {"overflow on the way", OverflowOnTheWay},
      {"huge products", HugeProducts},
      {"tiny products", TinyProducts},
      {"mostly zeros", MostlyZeros},
      {"signed zeros", SignedZeros},
      {"all equal", AllEqual},
      {"clustered", Clustered},
      {"ascending", Ascending},
      {"descending", Descending},
      {"outlier", Outlier},
      {"beyond 53 bits", Beyond53Bits},
      {"few NaN", With<&Source::Nan, 5000>},
      {"few NaN among top", With<&Source::Nan, 500, OverflowOnTheWay>},
      {"half NaN", With<&Source::Nan, 2>},
      {"all NaN", Each<&Source::Nan>},
      {"few infinities", With<&Source::Infinity, 5000>},
      {"few NaN and infinities", NanAndInfinities<5000>},
      {"half NaN and infinities", NanAndInfinities<3>},
  };
  return *table;
}

uint64_t Related(Number a, Relation relation, Source& source) {
  const Format& format = source.format;
  if (relation == Relation::kMagnitude) a.negative = false;
  const uint64_t b = format.Encode(a);
  if (relation == Relation::kMagnitude || !source.OneIn(4)) return b;
  const uint64_t moved = b ^ source.Bits(2);
  return format.Decode(moved).finite() ? moved : b;
}

LongDouble Exact(const core::Where::Bound& bound) {
  return std::visit([](auto value) { return static_cast<LongDouble>(value); }, bound);
}

std::string Show(const std::optional<core::Where::Bound>& bound) {
  if (!bound) return "none";
  const auto* real = std::get_if<double>(&*bound);
  return real != nullptr ? absl::StrFormat("%a", *real) : absl::StrCat(std::get<int64_t>(*bound));
}

}  // namespace

int64_t Between(Random& random, int64_t least, int64_t most) {
  return std::uniform_int_distribution<int64_t>(least, most)(random);
}

void Array::Store(std::byte* out) const {
  const size_t bytes = core::Info(dtype).bytes;
  for (size_t i = 0; i < patterns.size(); ++i) std::memcpy(out + i * bytes, &patterns[i], bytes);
}

bool Filter::Keeps(int64_t index) const {
  const LongDouble value = Format(where.dtype).Decode(patterns.at(index / where.columns)).exact();
  if (!where.min && !where.max) return value != 0;
  return (!where.min || Exact(*where.min) <= value) && (!where.max || value <= Exact(*where.max));
}

std::string Filter::Describe() const {
  return absl::StrCat(std::string(core::Info(where.dtype).name), " filter over rows of ",
                      where.columns, ", min ", Show(where.min), ", max ", Show(where.max));
}

bool Sample::TakesPart(int64_t index, NanPolicy nan) const {
  if (filter && !filter->Keeps(index)) return false;
  const auto is_nan = [&](const Array& array) {
    return Format(array.dtype).Decode(array.patterns[index]).nan();
  };
  return nan != NanPolicy::kSkip || !(is_nan(a) || (b && is_nan(*b)));
}

void Sample::AddTo(Oracle& oracle, int64_t begin, int64_t end, int64_t origin,
                   int64_t weight) const {
  const Format a_format(a.dtype);
  const Format b_format(b ? b->dtype : a.dtype);
  for (int64_t i = begin; i < end; ++i) {
    if (filter && !filter->Keeps(i)) continue;
    Element element{.a = a_format.Decode(a.patterns[i]), .position = origin + i, .weight = weight};
    if (b) element.b = b_format.Decode(b->patterns[i]);
    oracle.Add(element);
  }
}

std::span<const std::string_view> Generators() {
  static const auto* const names = [] {
    auto* keys = new std::vector<std::string_view>;
    for (const auto& [name, generator] : Table()) keys->push_back(name);
    return keys;
  }();
  return *names;
}

Sample Generate(const Recipe& recipe, uint64_t seed) {
  Random random(seed);
  const Generator generator = Table().at(recipe.generator);
  Sample sample{.recipe = absl::StrCat(std::string(recipe.generator), ", seed ", seed),
                .a = {recipe.a, Patterns(recipe.size)}};
  Source a_source(recipe.a, random);
  generator(a_source, sample.a.patterns);
  if (!recipe.b) return sample;

  Patterns b(recipe.size);
  Source b_source(*recipe.b, random);
  if (recipe.relation == Relation::kIndependent) {
    generator(b_source, b);
  } else {
    sample.recipe += recipe.relation == Relation::kMagnitude ? ", b = |a|" : ", b near a";
    std::ranges::transform(sample.a.patterns, b.begin(), [&](uint64_t a) {
      return Related(a_source.format.Decode(a), recipe.relation, b_source);
    });
  }
  sample.b = {*recipe.b, std::move(b)};
  return sample;
}

Sample Listed(DType dtype, const std::vector<double>& values) {
  Sample sample{"listed values", {dtype}};
  for (const double value : values) sample.a.patterns.push_back(Format(dtype).Encode(value));
  return sample;
}

Filter AnyFilter(DType dtype, int64_t rows, int64_t columns, Random& random) {
  Source source(dtype, random);
  const Format& format = source.format;
  Filter filter{{.dtype = dtype, .columns = columns}, Patterns(rows)};
  const int bounds = source.Int(0, 3);
  if (bounds % 2 == 1) filter.where.min = int64_t{1};
  if (bounds / 2 == 1) filter.where.max = dtype == DType::kBool && bounds == 2 ? 0.5 : 4.5;
  for (uint64_t& x : filter.patterns) {
    if (bounds == 0) {
      x = source.OneIn(3) ? source.AnySign(0) : source.Bits(format.bits());
    } else {
      x = source.OneIn(8) ? source.Bits(format.bits()) : format.Encode(source.Int(0, 5));
    }
  }
  return filter;
}

std::vector<uint64_t> Around(DType dtype, double value) {
  const Format format(dtype);
  const uint64_t x = format.Encode(value);
  Patterns patterns = {(x - 1) & format.mask(), x, (x + 1) & format.mask()};
  if (format.is_float() && format.Decode(x).rounded == 0) {
    patterns = {format.Negate(1), format.Negate(0), 0, 1};
  }
  return patterns;
}

std::vector<uint64_t> Landmarks(DType dtype) {
  const Format format(dtype);
  Patterns patterns = {0,
                       1,
                       format.Encode(1.0),
                       format.largest(),
                       format.Encode(HUGE_VAL),
                       format.Encode(NAN),
                       format.sign_bit()};
  for (const uint64_t pattern : Patterns(patterns)) patterns.push_back(format.Negate(pattern));
  std::ranges::sort(patterns);
  patterns.erase(std::ranges::unique(patterns).begin(), patterns.end());
  return patterns;
}

}  // namespace warpfold::test
