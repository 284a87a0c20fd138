// The class Plan.

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "client/python/native/bindings.h"
#include "client/python/native/request.h"
#include "warpfold/compute.h"

namespace warpfold::python {
namespace {

using Addresses = std::vector<Address>;
using Use = compute::Plan::Use;

void CheckCount(const char* what, size_t given, size_t wanted) {
  if (given == wanted) return;
  Raise(absl::InvalidArgumentError("the plan takes " + std::to_string(wanted) + " " + what +
                                   ", but there are " + std::to_string(given)));
}

// A plan with its request, which has the types that bare addresses lack.
class Plan {
 public:
  Plan(const std::vector<std::string_view>& ops, const std::vector<OperandTuple>& operands,
       const nb::kwargs& keywords)
      : request_(MakeRequest(ops, operands, keywords)),
        plan_(CheckWithoutGil([&] { return compute::Plan::Make(request_); })) {}

  const compute::Plan& plan() const { return plan_; }

  nb::list Results() const {
    nb::list results;
    for (const Op op : request_.ops) {
      results.append(nb::make_tuple(Name(plan_.result_dtype(op)),
                                    nb::tuple(nb::cast(plan_.result_shape(op)))));
    }
    return results;
  }

  void Run(const Addresses& inputs, const Addresses& outputs, Address stream, Address scratch,
           Address fault, const Addresses& validity) const {
    const auto in = Inputs(inputs);
    const auto out = Outputs(outputs, validity);
    CheckWithoutGil([&] { return plan_.Run(in, out, With(Use::kRun, stream, scratch, fault)); });
  }

  void PiecesToWords(const std::vector<std::tuple<Address, std::string_view, int64_t>>& pieces,
                     Address words, Address stream, Address scratch) const {
    std::vector<compute::Piece> typed;
    typed.reserve(pieces.size());
    for (const auto& [address, dtype, count] : pieces)
      typed.push_back({{At(address), Check(ParseDType(dtype))}, count});
    CheckWithoutGil([&] {
      return plan_.PiecesToWords(typed, At<int64_t*>(words), With(Use::kWords, stream, scratch, 0));
    });
  }

  void FinishWords(Address words, const Addresses& outputs, Address stream, Address scratch,
                   Address fault, const Addresses& validity) const {
    const auto out = Outputs(outputs, validity);
    CheckWithoutGil([&] {
      return plan_.FinishWords(At<int64_t*>(words), out, With(Use::kWords, stream, scratch, fault));
    });
  }

  nb::bytes SaveState(const Addresses& inputs, const std::optional<Shape>& global_shape,
                      const std::vector<int64_t>& origin, Address stream) const {
    compute::Request request = request_;
    const auto in = Inputs(inputs);
    for (size_t i = 0; i < in.size(); ++i) request.operands[i].data = in[i];
    const std::string state = CheckWithoutGil([&] {
      return compute::SaveState(request, {global_shape, origin}, At<compute::Stream>(stream));
    });
    return nb::bytes(state.data(), state.size());
  }

 private:
  std::vector<compute::Input> Inputs(const Addresses& addresses) const {
    CheckCount("inputs", addresses.size(), request_.operands.size());
    std::vector<compute::Input> inputs;
    inputs.reserve(addresses.size());
    for (size_t i = 0; i < addresses.size(); ++i)
      inputs.emplace_back(At(addresses[i]), request_.operands[i].data.dtype);
    return inputs;
  }

  std::vector<compute::Output> Outputs(const Addresses& addresses,
                                       const Addresses& validity) const {
    CheckCount("outputs", addresses.size(), request_.ops.size());
    if (!validity.empty()) CheckCount("validity arrays", validity.size(), request_.ops.size());
    std::vector<compute::Output> outputs;
    outputs.reserve(addresses.size());
    for (size_t i = 0; i < addresses.size(); ++i) {
      outputs.emplace_back(At(addresses[i]), plan_.result_dtype(request_.ops[i]),
                           validity.empty() ? nullptr : At<uint8_t*>(validity[i]));
    }
    return outputs;
  }

  compute::Context With(Use use, Address stream, Address scratch, Address fault) const {
    return {.stream = At<compute::Stream>(stream),
            .scratch = At(scratch),
            .scratch_bytes = scratch != 0 ? plan_.scratch_bytes(use) : 0,
            .fault = At<Fault*>(fault)};
  }

  compute::Request request_;
  compute::Plan plan_;
};

}  // namespace

void BindPlan(nb::module_& module) {
  using nb::literals::operator""_a;
  nb::class_<Plan>(module, "Plan")
      .def(nb::init<const std::vector<std::string_view>&, const std::vector<OperandTuple>&,
                    const nb::kwargs&>(),
           "ops"_a, "operands"_a, "keywords"_a)
      .def_prop_ro("results", &Plan::Results)
      .def_prop_ro("scratch_bytes", [](const Plan& self) { return self.plan().scratch_bytes(); })
      .def_prop_ro("can_fault", [](const Plan& self) { return self.plan().can_fault(); })
      .def_prop_ro("word_count", [](const Plan& self) { return Check(self.plan().word_count()); })
      .def_prop_ro("words_scratch_bytes",
                   [](const Plan& self) { return self.plan().scratch_bytes(Use::kWords); })
      .def("run", &Plan::Run, "inputs"_a, "outputs"_a, "stream"_a = 0, "scratch"_a = 0,
           "fault"_a = 0, "validity"_a = nb::tuple())
      .def("pieces_to_words", &Plan::PiecesToWords, "pieces"_a, "words"_a, "stream"_a = 0,
           "scratch"_a = 0)
      .def("finish_words", &Plan::FinishWords, "words"_a, "outputs"_a, "stream"_a = 0,
           "scratch"_a = 0, "fault"_a = 0, "validity"_a = nb::tuple())
      .def("save_state", &Plan::SaveState, "inputs"_a, "global_shape"_a = nb::none(),
           "origin"_a = nb::tuple(), "stream"_a = 0);
}

}  // namespace warpfold::python
