#include "server/engine/inputs/inputs.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <utility>
#include <variant>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "kernels/types/status_macros.h"

namespace warpfold::engine {
namespace {

using Member = std::optional<OpenInput> Inputs::*;

constexpr auto kMembers = std::to_array<Member>(
    {&Inputs::a, &Inputs::b, &Inputs::broadcast, &Inputs::keys, &Inputs::filter, &Inputs::offsets});

struct Named {
  std::string_view name;
  const Input* input;
  Member member;
};

absl::InlinedVector<Named, kMembers.size()> InputsOf(const Request& request) {
  absl::InlinedVector<Named, kMembers.size()> all = {{"input a", &request.a, &Inputs::a}};
  if (request.b) all.push_back({"input b", &*request.b, &Inputs::b});
  if (const auto* by = std::get_if<ByKeys>(&request.grouping)) {
    all.push_back({"input keys", &by->keys, &Inputs::keys});
  }
  if (const auto* by = std::get_if<ByOffsets>(&request.grouping)) {
    all.push_back({"input offsets", &by->offsets, &Inputs::offsets});
  }
  if (request.where) all.push_back({"input where", &request.where->values, &Inputs::filter});
  return all;
}

// Returns the length of the input's range of the file.
absl::StatusOr<int64_t> OpenFile(const Engine& engine, std::string_view name, const Input& input,
                                 OpenInput& open) {
  if (input.offset < 0 || input.length.value_or(0) < 0) {
    return absl::InvalidArgumentError(fmt::format("{} has a negative {} in its file", name,
                                                  input.offset < 0 ? "offset" : "length"));
  }
  WARPFOLD_ASSIGN_OR_RETURN(open.file, engine.data_roots().Open(input.name));
  if (input.change_time_ns) WARPFOLD_RETURN_IF_ERROR(open.file->Expect(*input.change_time_ns));
  // Whoever asks for plain bytes may want those of a header too.
  if (input.offset == 0 && input.dtype != DType::kU8)
    WARPFOLD_RETURN_IF_ERROR(open.file->CheckHasNoHeader());
  const int64_t rest = open.file->size() - input.offset;
  const int64_t length = input.length.value_or(
      open.shape.open() ? std::max<int64_t>(rest, 0) : open.shape.size() * open.width());
  if (length > rest) {
    return absl::InvalidArgumentError(
        fmt::format("{} needs {} bytes from offset {} on, but the file '{}' has only {} in all",
                    name, length, input.offset, Abridge(input.name), open.file->size()));
  }
  open.data = core::Data::From(*open.file, input.offset);
  return length;
}

// `array` is the input's, if that is resident.
absl::Status OpenInto(OpenInput& open, const Engine& engine, std::string_view name,
                      const Input& input, ArrayStore::Array array, int max_rank) {
  std::optional<std::span<const int64_t>> dims = input.shape;
  open.dtype = input.dtype.value_or(array != nullptr ? array->dtype() : open.dtype);
  if (array != nullptr && open.dtype != array->dtype()) {
    return absl::InvalidArgumentError(
        fmt::format("{} has dtype {}, but the resident array '{}' is {}", name,
                    core::Info(open.dtype).name, input.name, core::Info(array->dtype()).name));
  }
  if (array != nullptr && !dims) dims = array->shape();
  WARPFOLD_ASSIGN_OR_RETURN(open.shape, Shape::Of(name, open.dtype, dims, max_rank));

  open.streamed = input.source == Source::kStreamed;
  if (open.streamed) return absl::OkStatus();
  int64_t bytes = std::ssize(input.data);
  open.data = input.data.data();
  if (array != nullptr) {
    bytes = array->bytes();
    open.data = array->data();
    open.array = std::move(array);
  } else if (input.source == Source::kFile) {
    WARPFOLD_ASSIGN_OR_RETURN(bytes, OpenFile(engine, name, input, open));
  }
  return open.shape.Fill(name, open.dtype, bytes);
}

// Returns whether b must be held whole, since it is repeated or comes ahead.
absl::StatusOr<bool> AlignPair(OpenInput& a, const OpenInput& b, bool ahead) {
  WARPFOLD_ASSIGN_OR_RETURN(const bool repeated,
                            core::CheckBroadcast(a.shape.dims(), b.shape.dims()));
  if (ahead && b.shape.open()) {
    return absl::InvalidArgumentError(
        fmt::format("input b comes `ahead`, so its length cannot be open, but its shape is {}",
                    b.shape.Text()));
  }
  const bool in_step = b.streamed && !ahead;
  // One row serves any number of rows, unless it comes in step with them.
  if (a.shape.open() && (in_step || b.shape.dims()[0] != 1)) {
    WARPFOLD_RETURN_IF_ERROR(a.shape.CloseLike(b.shape, a.dtype));
  }
  if (!in_step) return repeated || ahead;
  if (!repeated || std::ranges::equal(a.shape.dims(), b.shape.dims())) return false;
  return absl::InvalidArgumentError(
      fmt::format("the inputs' shapes differ: a is {} and b is {}. To repeat a streamed b, mark it "
                  "`ahead` and send all of it first",
                  a.shape.Text(), b.shape.Text()));
}

// For keys or a filter. `noun` is as in "key".
absl::Status AlignRows(OpenInput& a, std::string_view noun, const OpenInput& rows) {
  WARPFOLD_RETURN_IF_ERROR(core::CheckLeadingAxes(noun, rows.shape.dims(), a.shape.dims()));
  return a.shape.CloseLike(rows.shape, a.dtype);
}

// Checks the arrays against each other, and closes the shapes that another one settles.
absl::Status Align(Inputs& inputs, OpenInput& a, bool b_ahead) {
  if (inputs.b) {
    WARPFOLD_ASSIGN_OR_RETURN(const bool held, AlignPair(a, *inputs.b, b_ahead));
    if (held) inputs.broadcast = std::exchange(inputs.b, std::nullopt);
  }
  if (inputs.offsets) {
    if (inputs.offsets->nulls() > 0) return absl::InvalidArgumentError("the offsets have nulls");
    WARPFOLD_RETURN_IF_ERROR(core::CheckIntegers("offsets", inputs.offsets->dtype));
    WARPFOLD_RETURN_IF_ERROR(core::CheckOffsetsShape(inputs.offsets->shape.dims(), a.shape.dims()));
  }
  if (inputs.keys) {
    WARPFOLD_RETURN_IF_ERROR(core::CheckIntegers("keys", inputs.keys->dtype));
    WARPFOLD_RETURN_IF_ERROR(AlignRows(a, "key", *inputs.keys));
  }
  if (inputs.filter) WARPFOLD_RETURN_IF_ERROR(AlignRows(a, "filter value", *inputs.filter));
  for (const Member member : {&Inputs::b, &Inputs::keys, &Inputs::filter}) {
    if (std::optional<OpenInput>& input = inputs.*member) {
      input->columns = a.shape.Trailing(input->shape.rank());
      input->shape = a.shape.Leading(input->shape.rank());
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<OpenInput> Open(const Engine& engine, std::string_view name, const Input& input,
                               int max_rank) {
  ArrayStore::Found found;
  if (input.source == Source::kResident) {
    WARPFOLD_ASSIGN_OR_RETURN(found, engine.store().Describe(input.name));
  }
  OpenInput open;
  WARPFOLD_RETURN_IF_ERROR(OpenInto(open, engine, name, input, std::move(found.array), max_rank));
  return open;
}

bool ReadsFiles(const Request& request) {
  return std::ranges::any_of(
      InputsOf(request), [](const Named& named) { return named.input->source == Source::kFile; });
}

absl::StatusOr<Inputs> Inputs::Open(const Engine& engine, const Request& request) {
  const auto all = InputsOf(request);
  std::vector<std::string_view> names;
  for (const Named& named : all) {
    if (named.input->source == Source::kResident) names.push_back(named.input->name);
  }
  WARPFOLD_ASSIGN_OR_RETURN(const std::vector<ArrayStore::Array> arrays,
                            engine.store().Find(names));

  Inputs inputs;
  auto array = arrays.begin();
  for (const auto& [name, input, member] : all) {
    WARPFOLD_RETURN_IF_ERROR(OpenInto((inputs.*member).emplace(), engine, name, *input,
                                      input->source == Source::kResident ? *array++ : nullptr,
                                      request.limits.max_rank));
  }
  WARPFOLD_RETURN_IF_ERROR(Align(inputs, *inputs.a, request.b && request.b->ahead));
  return inputs;
}

absl::Status Inputs::CheckFiles() const {
  for (const Member member : kMembers) {
    if (const auto& input = this->*member) WARPFOLD_RETURN_IF_ERROR(input->CheckFile());
  }
  return absl::OkStatus();
}

bool Inputs::streamed() const {
  return std::ranges::any_of(
      kMembers, [this](Member member) { return this->*member && (this->*member)->streamed; });
}

bool Inputs::has_nulls() const {
  return std::ranges::any_of(
      kMembers, [this](Member member) { return this->*member && (this->*member)->nulls() > 0; });
}

bool Inputs::resident() const {
  return !broadcast && !has_nulls() &&
         std::ranges::all_of(std::array{&a, &b, &keys, &filter},
                             [](const auto* input) { return !*input || (*input)->array; });
}

}  // namespace warpfold::engine
