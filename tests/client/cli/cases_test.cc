// Runs cases.json through the command, on a private server, and compares every bit.
//
// A case has arrays `a` and perhaps `b`, `keys`, `offsets` or `where`; `ops`, `options` (each a
// flag), and either `expect` or `error`: the words that the message must hold. `within` gives the
// relative error bound of an operation that has one.

#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "nlohmann/json.hpp"
#include "tests/client/cli/shell.h"
#include "warpfold/array.h"

namespace warpfold::test {
namespace {

using nlohmann::json;

constexpr const char* kCases =
#include "cases.inc"
    ;

struct SmallFloat {
  int exponent_bits;
  int fraction_bits;
  // Empty if .npy has the type.
  std::string safetensors_name;
};

const std::map<std::string, SmallFloat>& SmallFloats() {
  static const std::map<std::string, SmallFloat> kTypes = {{"f8e4m3", {4, 3, "F8_E4M3"}},
                                                           {"f8e5m2", {5, 2, "F8_E5M2"}},
                                                           {"f16", {5, 10, ""}},
                                                           {"bf16", {8, 7, "BF16"}}};
  return kTypes;
}

// The type holds `value` exactly.
uint64_t EncodeSmallFloat(const SmallFloat& type, double value) {
  const uint64_t sign = uint64_t{1} << (type.exponent_bits + type.fraction_bits);
  if (std::isnan(value)) return sign - 1;
  uint64_t bits = sign - (uint64_t{1} << type.fraction_bits);  // Infinity.
  if (std::isfinite(value)) {
    const int least = 2 - (1 << (type.exponent_bits - 1));
    const int exponent = std::max(std::ilogb(value), least);
    // The leading bit of a normal number carries into the exponent field.
    bits = (static_cast<uint64_t>(exponent - least) << type.fraction_bits) +
           static_cast<uint64_t>(std::ldexp(std::abs(value), type.fraction_bits - exponent));
  }
  return std::signbit(value) ? sign | bits : bits;
}

uint64_t Encode(const std::string& type, const json& value) {
  if (value.is_boolean()) return value.get<bool>() ? 1 : 0;
  if (type.find('f') == std::string::npos) return value.get<uint64_t>();
  const double number =
      value.is_string() ? std::stod(value.get<std::string>()) : value.get<double>();
  if (type == "f64") return std::bit_cast<uint64_t>(number);
  if (type == "f32") return std::bit_cast<uint32_t>(static_cast<float>(number));
  return EncodeSmallFloat(SmallFloats().at(type), number);
}

std::string FileOf(const json& array) {
  const std::string type = array["dtype"];
  const size_t size = SizeOf(ParseDType(type).value());
  const Shape shape = array.value("shape", Shape{static_cast<int64_t>(array["values"].size())});
  std::string data;
  for (const json& value : array["values"]) {
    data += Packed<uint64_t>({Encode(type, value)}).substr(0, size);
  }
  if (SmallFloats().contains(type) && !SmallFloats().at(type).safetensors_name.empty()) {
    const json entry = {{"dtype", SmallFloats().at(type).safetensors_name},
                        {"shape", shape},
                        {"data_offsets", {0, data.size()}}};
    return Safetensors(json{{"x", entry}}.dump(), data);
  }
  const std::string order = array.value("byte_order", "<");
  const bool fortran = array.value("fortran", false);
  if (fortran) data = InFortranOrder(data, shape);
  if (order == ">") data = Swapped(data, size);
  return Npy(NpyHeader(order + type[0] + std::to_string(size), shape, fortran), data);
}

void RunCase(const json& item) {
  const Shell shell;
  std::string command =
      "warpfold reduce --json " + absl::StrJoin(item["ops"].get<std::vector<std::string>>(), ",");
  for (const char* role : {"a", "b"}) {
    if (item.contains(role)) command += " " + shell.Write(role, FileOf(item[role]));
  }
  for (const std::string role : {"keys", "offsets", "where"}) {
    if (item.contains(role)) command += " --" + role + " " + shell.Write(role, FileOf(item[role]));
  }
  const json options = item.value("options", json::object());
  for (const auto& option : options.items()) {
    std::string value = option.value().dump();
    if (option.value().is_array()) value = value.substr(1, value.size() - 2);
    command += " --" + option.key() + (option.value() == true ? "" : "=" + value);
  }
  const Shell::Outcome outcome = shell.Run(command);

  ASSERT_EQ(outcome.status, item.contains("error") ? 2 : 0) << outcome.err;
  if (item.contains("error")) {
    for (const std::string word : item["error"]) {
      EXPECT_NE(absl::AsciiStrToLower(outcome.err).find(word), std::string::npos) << outcome.err;
    }
    return;
  }
  const json results = json::parse(outcome.out).at("results");
  for (const auto& expected : item["expect"].items()) {
    if (item.contains("within") && item["within"].contains(expected.key())) {
      const double value = expected.value();
      EXPECT_NEAR(results.at(expected.key()).get<double>(), value,
                  item["within"][expected.key()].get<double>() * std::abs(value));
      continue;
    }
    // As text, 0.0 differs from -0.0 and from 0.
    EXPECT_EQ(results.at(expected.key()).dump(), expected.value().dump()) << expected.key();
  }
}

class CasesTest : public testing::TestWithParam<std::string> {};
INSTANTIATE_TEST_SUITE_P(, CasesTest, testing::Values("whole", "pair", "groups", "where", "order"),
                         [](const auto& named) { return named.param; });

TEST_P(CasesTest, GiveTheExpectedBits) {
  int count = 0;
  for (const json& item : json::parse(kCases)) {
    if (item["topic"] != GetParam()) continue;
    SCOPED_TRACE(item["name"].get<std::string>());
    RunCase(item);
    ++count;
  }
  EXPECT_GT(count, 0);
}

}  // namespace
}  // namespace warpfold::test
