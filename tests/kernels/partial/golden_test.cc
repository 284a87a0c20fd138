// Users keep states, so version 1 can never change. Each line of version1.txt has the name of a
// specimen and the state of its tail, in hexadecimal. Lines may be added, but never edited.

#include <gtest/gtest.h>

#include <map>
#include <sstream>
#include <string>

#include "absl/strings/escaping.h"
#include "tests/kernels/partial/parts.h"
#include "tests/kernels/partial/specimens.h"
#include "tests/support/backends.h"

namespace warpfold::test {
namespace {

std::map<std::string, std::string> SavedStates() {
  std::map<std::string, std::string> states;
  std::istringstream file(
#include "version1.inc"
  );
  for (std::string name, hex; file >> name >> hex;) states[name] = hex;
  return states;
}

std::string FromHex(const std::string& hex) {
  std::string bytes;
  for (size_t i = 0; i < hex.size(); i += 2) {
    bytes.push_back(static_cast<char>(std::stoi(hex.substr(i, 2), nullptr, 16)));
  }
  return bytes;
}

using Version1Test = BackendTest;

TEST_P(Version1Test, IsWrittenAsItWas) {
  Reducer reducer(backend());
  auto saved = SavedStates();
  for (const auto& [name, specimen] : Specimens()) {
    const std::string hex = absl::BytesToHexString(reducer.StateOf(Tail(specimen)).value());
    EXPECT_TRUE(hex == saved[name]) << "version1.txt lacks the line\n" << name << ' ' << hex;
  }
}

TEST_P(Version1Test, MergesWithTodaysStates) {
  Reducer reducer(backend());
  const auto specimens = Specimens();
  const auto saved = SavedStates();
  ASSERT_EQ(saved.size(), specimens.size());
  for (const auto& [name, hex] : saved) {
    const Request& specimen = specimens.at(name);
    const auto merged = MergeToResults(FromHex(hex) + reducer.StateOf(Head(specimen)).value());
    ASSERT_TRUE(merged.ok()) << name << ": " << merged.status();
    EXPECT_EQ(*merged, reducer.ResultsOf(specimen).value()) << name;
  }
}

WARPFOLD_ON_EACH_BACKEND(Version1Test);

}  // namespace
}  // namespace warpfold::test
