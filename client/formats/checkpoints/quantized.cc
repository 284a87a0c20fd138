// The layouts are those of their makers:
//
//   compressed-tensors   W or W_packed, with W_scale, W_zero_point and a dividing W_global_scale
//   NVIDIA ModelOpt      W, with W_scale and W_scale_2, which multiplies
//   DeepSeek-V3          W, with W_scale_inv, which multiplies despite its name
//   gpt-oss              W.blocks or W_blocks, with W.scales or W_scales

#include "client/formats/checkpoints/quantized.h"

#include <algorithm>
#include <bit>
#include <unordered_map>
#include <utility>

#include "absl/strings/str_join.h"
#include "client/src/status.h"
#include "kernels/types/dtypes.h"
#include "kernels/types/sizes.h"

namespace warpfold::formats {
namespace {

using internal::Invalid;

constexpr int64_t kMxBlock = 32;
constexpr int64_t kNvfp4Block = 16;
constexpr int64_t kDeepSeekBlock = 128;
constexpr ElementType kE8M0 = Encoded(Encoding::kF8E8M0);
constexpr ElementType kF4 = Encoded(Encoding::kF4E2M1);

int64_t BlocksIn(int64_t extent, int64_t block) {
  return extent / block + (extent % block != 0 ? 1 : 0);
}

int64_t CountOf(std::span<const int64_t> shape) { return ByteSize(DType::kU8, shape).value_or(0); }

// The size of the blocks that cut `extent` into `count`, the last of which may be short. Any
// `preferred` size that fits is taken. Otherwise the blocks are equal, or a power of two.
absl::StatusOr<int64_t> BlockSize(int64_t extent, int64_t count,
                                  std::initializer_list<std::span<const int64_t>> preferred) {
  if (count == 1) return std::max<int64_t>(extent, 1);
  if (count == extent) return 1;
  if (count == 0 || count > extent) return Invalid("the scales do not fit the values");
  const auto misfit = [&](int64_t size) { return BlocksIn(extent, size) != count; };
  std::vector<int64_t> sizes;
  for (const std::span<const int64_t> some : preferred) {
    if (sizes.empty()) sizes.assign(some.begin(), some.end());
    std::erase_if(sizes, misfit);
  }
  if (sizes.empty()) {
    const int64_t least = BlocksIn(extent, count);
    if (extent % count == 0) sizes.push_back(least);
    const auto power = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(least)));
    if (!misfit(power) && (sizes.empty() || power != least)) sizes.push_back(power);
  }
  if (sizes.size() == 1) return sizes[0];
  return Invalid("{}; put the model's config.json beside it",
                 sizes.empty()
                     ? fmt::format("no usual size of block cuts {} into {}", extent, count)
                     : fmt::format("its blocks may have {} or {} values", sizes[0], sizes[1]));
}

// The tensors that may belong to one weight.
struct Family {
  std::string name;
  const StoredArray* values = nullptr;
  std::vector<const StoredArray*> scales;
  std::vector<const StoredArray*> globals;
  const StoredArray* zero_point = nullptr;
  // Signs of a layout that is not read.
  std::vector<const StoredArray*> foreign;
  // The last axis of the values holds the bytes of one block.
  bool is_in_blocks = false;

  std::vector<const StoredArray*> members() const {
    std::vector<const StoredArray*> all = {values};
    for (const auto* some : {&scales, &globals, &foreign})
      all.insert(all.end(), some->begin(), some->end());
    if (zero_point != nullptr) all.push_back(zero_point);
    return all;
  }
};

bool IsNarrow(const StoredArray& array) {
  return array.dtype.ok() && BitsOf(array.type()) <= 8 && *array.dtype != DType::kBool;
}

class Names {
 public:
  explicit Names(std::span<const StoredArray> arrays) {
    for (const StoredArray& array : arrays) arrays_.emplace(array.name, &array);
  }

  std::vector<const StoredArray*> Find(const std::string& stem,
                                       std::initializer_list<const char*> ends) const {
    std::vector<const StoredArray*> found;
    for (const char* end : ends) {
      if (const auto at = arrays_.find(stem + end); at != arrays_.end())
        found.push_back(at->second);
    }
    return found;
  }

  // Absent unless `values` are those of a quantized weight.
  std::optional<Family> FamilyOf(const StoredArray& values) const {
    Family family = {.name = values.name, .values = &values};
    std::string& name = family.name;
    const auto cut = [&name](std::string_view end) {
      if (!name.ends_with(end)) return false;
      name.resize(name.size() - end.size());
      return true;
    };
    if (IsNarrow(values) && (cut("_blocks") || cut(".blocks"))) {
      family.is_in_blocks = true;
      family.scales = Find(name, {"_scales", ".scales"});
    } else if (cut("qweight")) {  // GPTQ and AWQ.
      family.foreign = Find(name, {"scales", "qzeros", "g_idx"});
      name += "weight";
    } else {
      cut("_packed");
      // A float such as `logit` may have a `logit_scale` that is none of its business.
      if (!IsNarrow(values) && !name.ends_with("weight")) return std::nullopt;
      family.scales = Find(name, {"_scale", "_scale_inv"});
      family.globals = Find(name, {"_scale_2", "_global_scale"});
      for (const StoredArray* zero : Find(name, {"_zero_point"})) family.zero_point = zero;
      family.foreign = Find(name, {"_g_idx", "_shape", "_offset", "_scales", ".absmax"});
      if (IsNarrow(values) && name.ends_with("weight") && family.scales.empty() &&
          family.foreign.empty()) {
        family.foreign =
            Find(name.substr(0, name.rfind("weight")), {"SCB", "scale", "scales", "scale_weight"});
      }
    }
    if (family.scales.empty() && family.foreign.empty()) return std::nullopt;
    return family;
  }

 private:
  std::unordered_map<std::string_view, const StoredArray*> arrays_;
};

// Bytes stand for E8M0 as scales, and for pairs of F4 as values.
absl::Status SettleTypes(const Family& family, Layout& layout) {
  const ElementType values = family.values->type();
  const ElementType scales = family.scales[0]->type();
  layout.scale_type = scales.dtype == DType::kU8 ? kE8M0 : scales;
  const bool is_mx = layout.scale_type == kE8M0;
  const bool is_nvfp4 = scales.dtype == DType::kF8E4M3 && family.globals.size() == 1;
  const bool is_packed = values.dtype == DType::kU8 && (is_mx || is_nvfp4);
  layout.value_type = is_packed ? kF4 : values;
  // Bytes of i8 beside E8M0 are integers for some makers, and pairs of F4 for others.
  const bool has_values = core::IsFloat(layout.value_type.dtype)
                              ? IsNarrow(*family.values) && values != kE8M0
                              : values.dtype == DType::kI8 && !is_mx;
  const bool has_scales =
      is_mx || is_nvfp4 ||
      (BitsOf(scales) > 8 && BitsOf(scales) < 64 && core::IsFloat(scales.dtype));
  if (!has_values || !has_scales ||
      (is_nvfp4 ? layout.value_type != kF4 : !family.globals.empty()) ||
      (family.is_in_blocks && !(is_packed && is_mx))) {
    return Invalid("no known layout has those types");
  }
  layout.shape = family.values->shape;
  if (is_packed) {
    if (layout.shape.empty()) return Invalid("the scales do not fit the values");
    layout.shape.back() = core::SaturatingProduct(layout.shape.back(), 2);
  }
  WARPFOLD_RETURN_IF_ERROR(ByteSize(DType::kF64, layout.shape).status());
  if (family.is_in_blocks) {
    if (layout.shape.size() < 2 || layout.shape.back() != kMxBlock)
      return Invalid("its blocks do not have {} values", kMxBlock);
    layout.shape.pop_back();
    layout.shape.back() = core::SaturatingProduct(layout.shape.back(), kMxBlock);
  }
  return absl::OkStatus();
}

absl::Status SettleBlocks(const Family& family, std::span<const int64_t> stated, Layout& layout) {
  // Scales with fewer axes lie along the first ones: one for each output channel, or each expert.
  Shape values = layout.shape;
  Shape scales = family.scales[0]->shape;
  if (CountOf(scales) == 1) scales.clear();
  // ModelOpt keeps the two axes within a block.
  if (values.size() == 2 && scales.size() == 4 && scales[1] == 1 && scales[3] == 1)
    scales = {scales[0], scales[2]};
  if (scales.size() > values.size() ||
      (scales.size() < values.size() &&
       !std::ranges::equal(scales, std::span(values).first(scales.size()))))
    return Invalid("the scales do not fit the values");
  scales.resize(values.size(), 1);
  while (scales.size() > 2 && scales.back() == 1 && scales.end()[-2] == 1) {
    values.end()[-2] = core::SaturatingProduct(values.end()[-2], values.back());
    values.pop_back();
    scales.pop_back();
  }
  while (scales.size() < 2) {
    values.insert(values.begin(), 1);
    scales.insert(scales.begin(), 1);
  }
  if (!std::equal(values.begin(), values.end() - 2, scales.begin()))
    return Invalid("the scales do not fit the values");
  layout.rows = values.end()[-2];
  layout.columns = values.back();
  layout.scale_columns = scales.back();
  if (layout.scale_columns > kMaxScalesInRow)
    return Invalid("a row has more scales than the limit of {}", kMaxScalesInRow);

  const int64_t f4_block = layout.scale_type == kE8M0 ? kMxBlock : kNvfp4Block;
  if (layout.value_type == kF4) {
    layout.block_columns = f4_block;
    if (scales.end()[-2] == layout.rows && BlocksIn(layout.columns, f4_block) == scales.back())
      return absl::OkStatus();
    return Invalid("it does not have a scale for each {} values of a row", f4_block);
  }
  std::vector<int64_t> usual;
  if (layout.scale_type == kE8M0 && scales.end()[-2] == layout.rows)
    usual = {kMxBlock};
  else if (family.scales[0]->name.ends_with("_inv"))
    usual = {kDeepSeekBlock};
  WARPFOLD_ASSIGN_OR_RETURN(layout.block_rows,
                            BlockSize(layout.rows, scales.end()[-2], {stated, usual}));
  WARPFOLD_ASSIGN_OR_RETURN(layout.block_columns,
                            BlockSize(layout.columns, scales.back(), {stated, usual}));
  return absl::OkStatus();
}

absl::StatusOr<Layout> LayoutOf(const Family& family, const StoredArray* first,
                                std::span<const int64_t> stated) {
  for (const StoredArray* member : family.members())
    WARPFOLD_RETURN_IF_ERROR(member->dtype.status());
  if (!family.foreign.empty() || family.scales.size() != 1 || family.globals.size() > 1)
    return Invalid("no known layout has those tensors");
  const auto index_of = [first](const StoredArray* array) {
    return static_cast<size_t>(array - first);
  };
  Layout layout = {.values = index_of(family.values), .scales = index_of(family.scales[0])};
  WARPFOLD_RETURN_IF_ERROR(SettleTypes(family, layout));
  WARPFOLD_RETURN_IF_ERROR(SettleBlocks(family, stated, layout));
  for (const StoredArray* global : family.globals) {
    if (CountOf(global->shape) != 1 || *global->dtype != DType::kF32)
      return Invalid("its global scale is not one f32");
    layout.global_scale = index_of(global);
    layout.global_scale_divides = global->name.ends_with("_global_scale");
  }
  if (const StoredArray* zero = family.zero_point) {
    if (zero->shape != family.scales[0]->shape || zero->type() != layout.value_type)
      return Invalid("its zero points lack the shape of the scales or the type of the values");
    layout.zero_points = index_of(zero);
  }
  return layout;
}

std::string Describe(const Family& family) {
  std::vector<std::string> parts;
  for (const StoredArray* member : family.members()) {
    parts.push_back(member->dtype.ok()
                        ? fmt::format("{} ({} {})", member->name, NameOf(member->type()),
                                      ToString(member->shape))
                        : member->name);
  }
  return absl::StrJoin(parts, ", ");
}

}  // namespace

std::vector<QuantizedWeight> FindQuantizedWeights(std::span<const StoredArray> arrays,
                                                  std::span<const int64_t> block_sizes) {
  const Names names(arrays);
  std::vector<QuantizedWeight> weights;
  for (const StoredArray& array : arrays) {
    const std::optional<Family> family = names.FamilyOf(array);
    if (!family) continue;
    absl::StatusOr<Layout> layout =
        family->name != array.name && !names.Find(family->name, {""}).empty()
            ? Invalid("another tensor has its name")
            : LayoutOf(*family, arrays.data(), block_sizes);
    if (!layout.ok()) {
      layout = Invalid("cannot dequantize {}: {}", Describe(*family),
                       std::string(layout.status().message()));
    }
    std::vector<size_t> parts;
    for (const StoredArray* member : family->members()) parts.push_back(member - arrays.data());
    weights.push_back({family->name, std::move(parts), std::move(layout)});
  }
  return weights;
}

}  // namespace warpfold::formats
