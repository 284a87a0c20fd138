// Runs text.json through the command.
//
// A case has `text`, which is saved as `file` in `encoding`, a `command`, and `expect`: a part of
// the JSON that it prints. With `or_names`, exit status 2 is right too, if the message holds those
// words. With `settle`, adding those flags must give `expect`.

#include <string>

#include "nlohmann/json.hpp"
#include "tests/client/cli/cli_fixture.h"

namespace warpfold::test {
namespace {

using nlohmann::json;

constexpr const char* kCases =
#include "text.inc"
    ;

std::string Quoted(const json& words) {
  std::string line;
  for (const json& word : words) line += " '" + word.get<std::string>() + "'";
  return line;
}

void ExpectResult(const Shell::Outcome& outcome, const json& expected) {
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  const json printed = json::parse(outcome.out);
  for (const auto& [key, value] : expected.items()) EXPECT_EQ(printed.at(key).dump(), value.dump());
}

TEST_F(CliTest, TextCasesGiveTheirResultOrNameTheirFlag) {
  const json cases = json::parse(kCases);
  ASSERT_FALSE(cases.empty());
  for (const json& item : cases) {
    SCOPED_TRACE(item["name"].get<std::string>());
    const std::string file = item["file"];
    shell_.Write("text", item["text"].get<std::string>());
    Output("iconv -f utf-8 -t " + item.value("encoding", "utf-8") + " text" +
           (file.ends_with(".gz") ? " | gzip >" : " >") + file);
    const std::string command = "warpfold" + Quoted(item["command"]) + " --json";
    const Shell::Outcome outcome = shell_.Run(command);
    if (outcome.status == 2 && item.contains("or_names")) {
      EXPECT_TRUE(Holds(outcome.err, item["or_names"]));
    } else {
      ExpectResult(outcome, item.at("expect"));
    }
    if (item.contains("settle"))
      ExpectResult(shell_.Run(command + Quoted(item["settle"])), item["expect"]);
  }
}

}  // namespace
}  // namespace warpfold::test
