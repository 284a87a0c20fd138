// Shows each quantized weight of a checkpoint as one array of f64, in place of its tensors.
//
// An i8 less its zero point has at most 9 significant bits, and a scale at most 24, so a double
// holds their product exactly. The other layouts need fewer. Only a global scale that divides
// rounds, once.

#include <algorithm>
#include <unordered_map>
#include <utility>
#include <vector>

#include "client/formats/checkpoints/quantized.h"
#include "client/formats/io/source.h"
#include "client/formats/reader.h"
#include "client/src/status.h"

namespace warpfold::formats {
namespace {

constexpr int64_t kPieceElements = 32 << 10;

// Reads an array as doubles.
class Numbers {
 public:
  Numbers() = default;
  explicit Numbers(std::unique_ptr<Source> source) : source_(std::move(source)) {}

  // With no array, it gives `otherwise`.
  absl::Status Read(int64_t count, std::vector<double>& values, double otherwise = 0) {
    if (!source_) {
      values.assign(count, otherwise);
      return absl::OkStatus();
    }
    values.resize(count);
    const size_t size = SizeOf(source_->dtype());
    for (std::span<double> rest = values; !rest.empty();) {
      if (unread_.empty()) {
        bytes_.resize(kPieceElements * size);
        WARPFOLD_ASSIGN_OR_RETURN(const size_t filled, ReadFully(*source_, bytes_));
        if (filled < size) return internal::Invalid("it is truncated");
        unread_ = std::span(bytes_).first(filled - filled % size);
      }
      const size_t taken = std::min(rest.size(), unread_.size() / size);
      Widen(source_->dtype(), unread_.data(), rest.first(taken));
      rest = rest.subspan(taken);
      unread_ = unread_.subspan(taken * size);
    }
    return absl::OkStatus();
  }

 private:
  std::unique_ptr<Source> source_;
  std::vector<std::byte> bytes_;
  std::span<const std::byte> unread_;
};

// Holds one row of scales at a time. It serves one reading.
class Products final : public ComputedSource {
 public:
  // Without `with_values` it takes each value to be 1, and so gives the scale of each.
  static absl::StatusOr<std::unique_ptr<Source>> Open(const Reader& stored, const Layout& layout,
                                                      bool with_values) {
    const auto open = [&](size_t index, Encoding encoding) -> absl::StatusOr<Numbers> {
      WARPFOLD_ASSIGN_OR_RETURN(std::unique_ptr<Source> source, stored.Read(index, ""));
      if (source->dtype() != DType::kU8) return Numbers(std::move(source));
      return Numbers(MakeDecodingSource(std::move(source), encoding, {kUnknownLength}));
    };
    auto products = std::make_unique<Products>(layout);
    WARPFOLD_ASSIGN_OR_RETURN(products->scales_, open(layout.scales, layout.scale_type.encoding));
    if (with_values) {
      WARPFOLD_ASSIGN_OR_RETURN(products->values_, open(layout.values, layout.value_type.encoding));
    }
    if (with_values && layout.zero_points) {
      WARPFOLD_ASSIGN_OR_RETURN(products->zero_points_,
                                open(*layout.zero_points, Encoding::kPlain));
    }
    if (layout.global_scale) {
      WARPFOLD_ASSIGN_OR_RETURN(Numbers global, open(*layout.global_scale, Encoding::kPlain));
      std::vector<double> one;
      WARPFOLD_RETURN_IF_ERROR(global.Read(1, one));
      products->global_scale_ = one[0];
    }
    return products;
  }

  explicit Products(const Layout& layout)
      : ComputedSource(DType::kF64, layout.shape),
        layout_(layout),
        left_(*ByteSize(DType::kU8, layout.shape)) {}

 private:
  absl::Status Produce(std::vector<std::byte>& piece) override {
    WARPFOLD_RETURN_IF_ERROR(values_.Read(std::min(left_, kPieceElements), products_, 1));
    left_ -= std::ssize(products_);
    for (std::span<double> rest = products_; !rest.empty();) {
      if (column_ == 0 && row_ % layout_.block_rows == 0) {
        WARPFOLD_RETURN_IF_ERROR(scales_.Read(layout_.scale_columns, row_of_scales_));
        WARPFOLD_RETURN_IF_ERROR(zero_points_.Read(layout_.scale_columns, row_of_zero_points_));
      }
      rest = rest.subspan(ScaleBlock(rest));
    }
    if (layout_.global_scale) {
      for (double& product : products_)
        product = layout_.global_scale_divides ? product / global_scale_ : product * global_scale_;
    }
    const std::span<const std::byte> bytes = std::as_bytes(std::span(products_));
    piece.assign(bytes.begin(), bytes.end());
    return absl::OkStatus();
  }

  // Scales those of `values` that lie in this row of the current block, and returns how many.
  int64_t ScaleBlock(std::span<double> values) {
    const int64_t block = column_ / layout_.block_columns;
    const int64_t end = std::min((block + 1) * layout_.block_columns, layout_.columns);
    const int64_t count = std::min<int64_t>(std::ssize(values), end - column_);
    const double scale = row_of_scales_[block];
    const double zero_point = row_of_zero_points_[block];
    for (double& value : values.first(count)) value = (value - zero_point) * scale;
    column_ += count;
    if (column_ == layout_.columns) {
      column_ = 0;
      row_ = (row_ + 1) % layout_.rows;
    }
    return count;
  }

  Layout layout_;
  Numbers values_, scales_, zero_points_;
  double global_scale_ = 1;
  std::vector<double> products_, row_of_scales_, row_of_zero_points_;
  int64_t left_;
  int64_t row_ = 0;
  int64_t column_ = 0;
};

class Dequantized final : public Reader {
 public:
  Dequantized(std::shared_ptr<Reader> stored, std::span<const QuantizedWeight> weights)
      : stored_(std::move(stored)) {
    others = stored_->others;
    const std::span<const StoredArray> arrays = stored_->arrays();
    std::unordered_map<std::string_view, const QuantizedWeight*> by_values;
    std::vector<bool> is_part(arrays.size());
    for (const QuantizedWeight& weight : weights) {
      by_values[arrays[weight.parts[0]].name] = &weight;
      for (const size_t part : weight.parts) is_part[part] = true;
    }
    for (size_t i = 0; i < arrays.size(); ++i) {
      const StoredArray& array = arrays[i];
      if (const auto own = by_values.find(array.name); own != by_values.end()) {
        Add(own->second->name, own->second->layout, i);
        // With a scale that is no second name, it has elements of its own.
        const auto is_kept = [&](size_t part) { return arrays[part].tied_to.empty(); };
        if (std::ranges::any_of(own->second->parts, is_kept)) arrays_.back().tied_to.clear();
      } else if (is_part[i]) {
        continue;
      } else if (const auto shared = by_values.find(array.tied_to);
                 !array.tied_to.empty() && shared != by_values.end()) {
        // With no scales of its own, it shares those too.
        Add(array.name, shared->second->layout, i);
      } else {
        arrays_.push_back(array);
        origins_.push_back({i});
      }
    }
  }

  std::span<const StoredArray> arrays() const override { return arrays_; }

  absl::StatusOr<std::unique_ptr<Source>> Read(size_t index,
                                               const std::string& label) const override {
    const Origin& origin = origins_[index];
    return origin.layout ? Multiply(*origin.layout, true, label)
                         : stored_->Read(origin.index, label);
  }

  std::unique_ptr<Source> ReadScales(size_t index, const std::string& label) const override {
    const Origin& origin = origins_[index];
    return origin.layout ? Multiply(*origin.layout, false, label) : nullptr;
  }

  absl::StatusOr<Cursor> ReadText(const std::vector<size_t>& indices) const override {
    return stored_->ReadText({origins_[indices[0]].index});
  }

  std::optional<FileRange> Locate(size_t index) const override {
    return origins_[index].layout ? std::nullopt : stored_->Locate(origins_[index].index);
  }

  bool AlsoReads(const struct stat& file) const override { return stored_->AlsoReads(file); }

 private:
  struct Origin {
    size_t index;
    std::optional<Layout> layout;
  };

  void Add(const std::string& name, const absl::StatusOr<Layout>& layout, size_t index) {
    StoredArray& array = arrays_.emplace_back(StoredArray{.name = name, .dtype = DType::kF64});
    array.tied_to = stored_->arrays()[index].tied_to;
    origins_.push_back({index});
    if (!layout.ok()) {
      array.dtype = layout.status();
      return;
    }
    array.shape = layout->shape;
    array.factors = {layout->value_type, layout->scale_type};
    origins_.back().layout = *layout;
  }

  std::unique_ptr<Source> Multiply(const Layout& layout, bool with_values,
                                   const std::string& label) const {
    return MakeLazySource(DType::kF64, layout.shape, label,
                          [stored = stored_, layout, with_values] {
                            return Products::Open(*stored, layout, with_values);
                          });
  }

  std::shared_ptr<Reader> stored_;
  std::vector<StoredArray> arrays_;
  std::vector<Origin> origins_;  // Of each array.
};

}  // namespace

absl::StatusOr<std::shared_ptr<Reader>> Dequantize(std::shared_ptr<Reader> stored,
                                                   std::span<const int64_t> block_sizes) {
  const std::vector<QuantizedWeight> weights = FindQuantizedWeights(stored->arrays(), block_sizes);
  if (weights.empty()) return stored;
  WARPFOLD_RETURN_IF_ERROR(stored->KeepPipe());
  return std::make_shared<Dequantized>(std::move(stored), weights);
}

}  // namespace warpfold::formats
