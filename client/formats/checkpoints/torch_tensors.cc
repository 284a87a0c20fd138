#include "client/formats/checkpoints/torch_tensors.h"

#include <algorithm>
#include <array>
#include <optional>
#include <stdexcept>
#include <unordered_set>
#include <utility>

#include "client/src/status.h"
#include "kernels/types/sizes.h"

namespace warpfold::formats {
namespace {

using internal::Invalid;
using Id = Pickle::Id;
using Kind = Pickle::Kind;

struct TorchType {
  std::string_view dtype;
  // The types that came after PyTorch 2.0 have no class of storage.
  std::string_view storage;
  ElementType type;
};

constexpr auto kTypes = std::to_array<TorchType>({
    {"torch.bool", "torch.BoolStorage", {DType::kBool}},
    {"torch.int8", "torch.CharStorage", {DType::kI8}},
    {"torch.int16", "torch.ShortStorage", {DType::kI16}},
    {"torch.int32", "torch.IntStorage", {DType::kI32}},
    {"torch.int64", "torch.LongStorage", {DType::kI64}},
    {"torch.uint8", "torch.ByteStorage", {DType::kU8}},
    {"torch.float16", "torch.HalfStorage", {DType::kF16}},
    {"torch.bfloat16", "torch.BFloat16Storage", {DType::kBF16}},
    {"torch.float32", "torch.FloatStorage", {DType::kF32}},
    {"torch.float64", "torch.DoubleStorage", {DType::kF64}},
    {"torch.uint16", "", {DType::kU16}},
    {"torch.uint32", "", {DType::kU32}},
    {"torch.uint64", "", {DType::kU64}},
    {"torch.float8_e4m3fn", "", {DType::kF8E4M3}},
    {"torch.float8_e5m2", "", {DType::kF8E5M2}},
    {"torch.float8_e4m3fnuz", "", Encoded(Encoding::kF8E4M3Fnuz)},
    {"torch.float8_e5m2fnuz", "", Encoded(Encoding::kF8E5M2Fnuz)},
    {"torch.float8_e8m0fnu", "", Encoded(Encoding::kF8E8M0)},
    {"torch.float4_e2m1fn_x2", "", Encoded(Encoding::kF4E2M1)},
});

// What makes numbers that are not read, and what to say of it.
constexpr auto kUnread = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"torch._utils._rebuild_sparse_tensor", "it is a sparse tensor; save it with to_dense()"},
    {"torch._utils._rebuild_qtensor", "it is a tensor of torch.ao; save it with dequantize()"},
    {"torch._utils._rebuild_meta_tensor_no_storage", "it is a meta tensor, which has no values"},
    {"numpy.core.multiarray._reconstruct", "it is a NumPy array; save it as a tensor"},
    {"numpy._core.multiarray._reconstruct", "it is a NumPy array; save it as a tensor"},
    {"numpy.core.numeric._frombuffer", "it is a NumPy array; save it as a tensor"},
    {"numpy._core.numeric._frombuffer", "it is a NumPy array; save it as a tensor"},
});

std::optional<std::string_view> WhyUnread(const std::string& maker) {
  for (const auto& [name, why] : kUnread) {
    if (maker == name) return why;
  }
  return std::nullopt;
}

absl::Status Malformed() { return Invalid("it is damaged: its pickle describes no tensor"); }

absl::StatusOr<ElementType> ParseType(const std::string& name) {
  if (name.empty()) return Malformed();
  for (const TorchType& known : kTypes) {
    if (name == known.dtype || name == known.storage) return known.type;
  }
  const bool is_complex = name.find("omplex") != std::string::npos;
  return Invalid("unsupported type '{}'{}", name, is_complex ? ": it holds complex numbers" : "");
}

absl::StatusOr<int64_t> CountOf(const Pickle::Value& value) {
  if (value.kind != Kind::kInteger || value.integer < 0) return Malformed();
  return value.integer;
}

absl::StatusOr<std::vector<int64_t>> CountsOf(const Pickle& pickle, Id id) {
  if (pickle[id].kind != Kind::kList) return Malformed();
  if (pickle[id].items.size() > kMaxRank)
    return Invalid("its shape has more than {} axes", kMaxRank);
  std::vector<int64_t> counts;
  for (const Id item : pickle[id].items) {
    WARPFOLD_ASSIGN_OR_RETURN(counts.emplace_back(), CountOf(pickle[item]));
  }
  return counts;
}

bool IsInCOrder(const Shape& shape, const std::vector<int64_t>& strides) {
  int64_t expected = 1;
  for (size_t axis = shape.size(); axis-- > 0; expected *= shape[axis]) {
    if (shape[axis] > 1 && strides[axis] != expected) return false;
  }
  return true;
}

// Works out which bytes of its storage a view takes. `first` and the strides count units: elements,
// or bytes for a type that has two elements in each.
absl::Status Place(TorchTensor& tensor, int64_t first, std::vector<int64_t> strides) {
  StoredArray& array = tensor.array;
  const int64_t unit = std::max(BitsOf(array.type()) / 8, 1);
  WARPFOLD_ASSIGN_OR_RETURN(const int64_t count, ByteSize(DType::kU8, array.shape));
  if (count > 0) {
    int64_t reach = 1;
    for (size_t axis = 0; axis < strides.size(); ++axis) {
      reach =
          core::SaturatingSum(reach, core::SaturatingProduct(array.shape[axis] - 1, strides[axis]));
    }
    if (count > reach && count > kMaxRepeatedElements) {
      return Invalid("it repeats its values to {} elements, over the limit of {}", count,
                     kMaxRepeatedElements);
    }
    array.offset = core::SaturatingProduct(first, unit);
    tensor.end = core::SaturatingSum(array.offset, core::SaturatingProduct(reach, unit));
    if (!IsInCOrder(array.shape, strides)) array.strides = std::move(strides);
  }
  if (array.encoding == Encoding::kF4E2M1) {
    if (array.shape.empty()) array.shape = {1};
    array.shape.back() = core::SaturatingProduct(array.shape.back(), 2);
  }
  return ByteSize(*array.dtype, array.shape).status();
}

// The arguments are a storage, an offset, a shape, strides, two for gradients, then the type if
// `names_type`, and perhaps some flags.
absl::StatusOr<TorchTensor> ParseTensor(const Pickle& pickle, std::span<const Id> arguments,
                                        bool names_type) {
  const size_t flags = names_type ? 7 : 6;
  if (arguments.size() < flags || pickle[arguments[0]].kind != Kind::kPersistent)
    return Malformed();
  // "storage", its class, its key, its device and its size.
  const std::vector<Id>& storage = pickle[pickle[arguments[0]].recipe[0]].items;
  if (storage.size() != 5 || pickle[storage[2]].kind != Kind::kText) return Malformed();
  WARPFOLD_ASSIGN_OR_RETURN(const ElementType type,
                            ParseType(pickle.NameOf(names_type ? arguments[6] : storage[1])));
  if (arguments.size() > flags && !pickle[arguments[flags]].items.empty())
    return Invalid("it is a negated view; save it with resolve_neg()");
  TorchTensor tensor = {.array = {.dtype = type.dtype, .encoding = type.encoding},
                        .storage = pickle[storage[2]].text};
  WARPFOLD_ASSIGN_OR_RETURN(const int64_t first, CountOf(pickle[arguments[1]]));
  WARPFOLD_ASSIGN_OR_RETURN(tensor.array.shape, CountsOf(pickle, arguments[2]));
  WARPFOLD_ASSIGN_OR_RETURN(std::vector<int64_t> strides, CountsOf(pickle, arguments[3]));
  if (strides.size() != tensor.array.shape.size()) return Malformed();
  WARPFOLD_RETURN_IF_ERROR(Place(tensor, first, std::move(strides)));
  return tensor;
}

// A function and its arguments.
struct Call {
  std::string maker;
  std::span<const Id> arguments;
  // The attributes that its result is given.
  std::vector<Id> states;
};

// Goes down through the containers. Its methods throw std::runtime_error past a limit.
class Walk {
 public:
  explicit Walk(const Pickle& pickle) : pickle_(pickle) {}

  TorchContents Run() && {
    Visit(pickle_.root);
    // Objects come first, since a long list is cut.
    objects_.insert(objects_.end(), contents_.others.begin(), contents_.others.end());
    contents_.others = std::move(objects_);
    return std::move(contents_);
  }

 private:
  // A pickle can refer to one container many times over, so its size does not bound the work.
  void Spend(size_t steps) {
    steps_ += steps;
    if (steps_ > kMaxSteps) throw std::runtime_error("refers to more values than the limit allows");
  }

  std::string Named(std::string_view suffix = "") {
    Spend(kStepsOfName + (path_.size() + suffix.size()) / kBytesOfStep);
    return path_ + std::string(suffix);
  }

  // Returns whether it has listed anything.
  bool Visit(Id id) {
    Spend(1);
    const Pickle::Value& value = pickle_[id];
    if (value.kind == Kind::kList || value.kind == Kind::kDict)
      return VisitItems(id, value.kind == Kind::kDict);
    if (value.kind == Kind::kPersistent) return Add(Invalid("it is a bare storage; save a tensor"));
    return value.kind == Kind::kObject && VisitObject(id);
  }

  bool VisitItems(Id id, bool has_keys) {
    if (std::ranges::count(parents_, id) > 0) return false;  // It holds itself.
    if (parents_.size() == kMaxPickleDepth)
      throw std::runtime_error(
          fmt::format("is nested deeper than the limit of {}", kMaxPickleDepth));
    parents_.push_back(id);
    const std::vector<Id>& items = pickle_[id].items;
    const size_t count = has_keys ? items.size() / 2 : items.size();
    const size_t length = path_.size();
    const auto enter = [&](size_t i) {
      path_.resize(length);
      if (parents_.size() > 1) path_ += '.';
      path_ += has_keys ? KeyOf(items[2 * i], i) : std::to_string(i);
    };
    std::vector<size_t> plain;
    bool lists_keys = false;
    for (size_t i = 0; i < count; ++i) {
      // An optimizer's `state` has the parameters for its keys.
      if (has_keys && pickle_[items[2 * i]].kind != Kind::kText && HoldsNumbers(items[2 * i])) {
        enter(i);
        path_ += " (key)";
        lists_keys |= Visit(items[2 * i]);
      }
      enter(i);
      if (!Visit(items[has_keys ? 2 * i + 1 : i])) plain.push_back(i);
    }
    // A container of nothing but plain values is listed as one, by its parent.
    const bool lists = lists_keys || plain.size() < count;
    for (size_t i = 0; lists && i < plain.size(); ++i) {
      enter(plain[i]);
      contents_.others.push_back(Named());
    }
    path_.resize(length);
    parents_.pop_back();
    return lists;
  }

  std::string KeyOf(Id id, size_t place) {
    const Pickle::Value& key = pickle_[id];
    Spend(key.text.size() / kBytesOfStep);
    if (key.kind == Kind::kText) return std::string(key.text);
    return key.kind == Kind::kInteger ? std::to_string(key.integer) : fmt::format("#{}", place);
  }

  Call CallOf(Id maker, Id arguments) const {
    return {pickle_.NameOf(maker), pickle_[arguments].items};
  }

  Call CallOf(Id object) const {
    const std::vector<Id>& recipe = pickle_[object].recipe;
    Call call = CallOf(recipe[0], recipe[1]);
    call.states.assign(recipe.begin() + 2, recipe.end());
    return call;
  }

  // Parameters, and tensors with attributes, wrap the call that makes the values.
  Call Unwrap(Call call) const {
    // Both kinds of wrapper take the attributes fourth.
    const auto step_in = [&call](Call inner) {
      inner.states.insert(inner.states.end(), call.states.begin(), call.states.end());
      if (call.arguments.size() > 3) inner.states.push_back(call.arguments[3]);
      call = std::move(inner);
    };
    if (call.maker.starts_with("torch._utils._rebuild_parameter") && !call.arguments.empty() &&
        pickle_[call.arguments[0]].kind == Kind::kObject) {
      step_in(CallOf(call.arguments[0]));
    }
    if (call.maker != "torch._tensor._rebuild_from_type_v2" || call.arguments.size() != 4)
      return call;
    // A subclass may give its storage any meaning.
    const std::string type = pickle_.NameOf(call.arguments[1]);
    if (type != "torch.Tensor" && type != "torch.nn.parameter.Parameter") return {type};
    step_in(CallOf(call.arguments[0], call.arguments[2]));
    return call;
  }

  // Those that hold no numbers, as the `_metadata` of every state_dict(), go unmentioned.
  bool VisitAttributes(std::span<const Id> states) {
    bool lists = false;
    for (const Id state : states) {
      if (!HoldsNumbers(state)) continue;
      const Kind kind = pickle_[state].kind;
      if (kind != Kind::kDict && kind != Kind::kList)
        throw std::runtime_error("is damaged: some attributes are in no dictionary");
      lists |= VisitItems(state, kind == Kind::kDict);
    }
    return lists;
  }

  bool VisitObject(Id id) {
    const auto [maker, arguments, states] = Unwrap(CallOf(id));
    Spend(states.size());
    if ((maker == "collections.OrderedDict" && arguments.empty()) ||
        maker == "collections.defaultdict") {
      const bool lists = VisitItems(id, true);
      return VisitAttributes(states) || lists;
    }
    const bool names_type = maker == "torch._utils._rebuild_tensor_v3";
    if (names_type || maker == "torch._utils._rebuild_tensor_v2") {
      Add(ParseTensor(pickle_, arguments, names_type));
      VisitAttributes(states);
      return true;
    }
    if (const std::optional<std::string_view> why = WhyUnread(maker))
      return Add(Invalid("{}", *why));
    const std::string what = maker.empty() ? "an unnamed class" : maker;
    if (HoldsNumbers(id)) {
      return Add(
          Invalid("it is an object of {}, which is not read; save plain tensors, such as a "
                  "state_dict()",
                  what));
    }
    objects_.push_back(Named(fmt::format(" ({})", what)));
    return true;
  }

  // Whether a tensor or an array is anywhere in it.
  bool HoldsNumbers(Id id) {
    std::unordered_set<Id> seen = {id};
    for (std::vector<Id> open = {id}; !open.empty();) {
      const Id next = open.back();
      open.pop_back();
      const Pickle::Value& value = pickle_[next];
      if (value.kind == Kind::kPersistent || WhyUnread(pickle_.NameOf(next))) return true;
      for (const std::vector<Id>* parts : {&value.items, &value.recipe}) {
        Spend(parts->size());
        for (const Id part : *parts) {
          if (seen.insert(part).second) open.push_back(part);
        }
      }
    }
    return false;
  }

  bool Add(absl::StatusOr<TorchTensor> tensor) {
    if (contents_.tensors.size() == kMaxTorchTensors)
      throw std::runtime_error(fmt::format("is over the limit of {} tensors", kMaxTorchTensors));
    contents_.tensors.push_back(tensor.ok() ? *std::move(tensor)
                                            : TorchTensor{.array = {.dtype = tensor.status()}});
    contents_.tensors.back().array.name = Named();
    return true;
  }

  static constexpr size_t kMaxSteps = 2 * kMaxPickleInstructions;
  static constexpr size_t kStepsOfName = 4;
  static constexpr size_t kBytesOfStep = 16;

  const Pickle& pickle_;
  TorchContents contents_;
  std::vector<std::string> objects_;
  std::string path_;
  std::vector<Id> parents_;
  size_t steps_ = 0;
};

}  // namespace

absl::StatusOr<TorchContents> FindTorchTensors(const Pickle& pickle) {
  try {
    return Walk(pickle).Run();
  } catch (const std::runtime_error& error) {
    return Invalid("its pickle {}", error.what());
  }
}

}  // namespace warpfold::formats
