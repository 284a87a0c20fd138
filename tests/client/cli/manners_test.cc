// How the command behaves in a shell: help, completion, progress, signals and pipes.

#include <algorithm>
#include <vector>

#include "client/cli/commands/commands.h"
#include "client/cli/commands/completion.h"
#include "tests/client/cli/cli_fixture.h"

namespace warpfold::test {
namespace {

using Words = std::vector<std::string>;

TEST_F(CliTest, EveryCommandsHelpHasAnExample) {
  cli::Flags flags;
  for (const cli::Command& command : cli::MakeCommands(flags)) {
    const std::string help = Output("warpfold " + command.name + " --help");
    EXPECT_TRUE(Holds(help.substr(std::min(help.find("Example"), help.size())),
                      "warpfold " + command.name));
  }
}

TEST_F(CliTest, CompletesCommandsFlagsAndNames) {
  EXPECT_EQ(cli::Completions("warpfold re"), Words({"reduce"}));
  EXPECT_EQ(cli::Completions("warpfold --json reduce --timeout 5 sum,hist"),
            Words({"sum,histogram"}));
  EXPECT_EQ(cli::Completions("warpfold describe x --pl"), Words({"--plot"}));
  EXPECT_EQ(cli::Completions("warpfold compare x --pl"), Words());
  EXPECT_EQ(cli::Completions("warpfold reduce sum x --nan "),
            Words({"propagate", "skip", "error"}));
  EXPECT_EQ(cli::Completions("warpfold reduce sum x --dtype f8"),
            Words({"f8e4m3", "f8e5m2", "f8e4m3fnuz", "f8e5m2fnuz", "f8e8m0"}));
  EXPECT_EQ(cli::Completions("warpfold reduce sum "), Words());
  const std::string path = shell_.Write("t.csv", "kind,$(kill),kg\n1,2,3\n");
  EXPECT_EQ(cli::Completions("warpfold reduce sum " + path + ":kg --by "), Words({"kind", "kg"}));
}

TEST_F(CliTest, BashCompletesAfterAColon) {
  // Bash runs the registered command with the program, the word and the word before.
  EXPECT_EQ(Output(R"sh(eval "$(warpfold completion)"
                        command=$(complete -p warpfold | cut -d"'" -f2)
                        export COMP_LINE='warpfold describe pets.csv:k --json' COMP_POINT=28
                        $command warpfold k :)sh"),
            "kind\nkg\n");
}

TEST_F(CliTest, ShowsProgressOnlyOnATerminalAndErasesIt) {
  const std::string slow =
      "{ head -c 3000000 /dev/zero; sleep 1.5; } | warpfold reduce count - --dtype u8";
  const std::string shown = shell_.RunOnTerminal(slow).out;
  EXPECT_TRUE(Holds(shown, "iB/s\x1b[K"));
  EXPECT_TRUE(shown.ends_with("\r\x1b[Kcount  3000000\n")) << shown;
  EXPECT_EQ(Output(slow), "count  3000000\n");
}

TEST_F(CliTest, CtrlCErasesTheProgressLine) {
  const Shell::Outcome outcome = shell_.RunOnTerminal(
      "mkfifo in; exec 3<>in; (head -c 3000000 /dev/zero; sleep 1.5; kill -INT $$) >&3 &\n"
      "exec env --default-signal=INT TMPDIR=$PWD warpfold reduce sum in --dtype u8 -o out.npy");
  EXPECT_EQ(outcome.status, -1);
  EXPECT_TRUE(outcome.out.ends_with("\x1b[K\r\x1b[K")) << outcome.out;
  EXPECT_FALSE(std::filesystem::exists(shell_.path() / "out.npy"));
}

TEST_F(CliTest, AClosedPipeEndsItQuietly) {
  EXPECT_EQ(Output("trap '' PIPE; seq 99999 > n; warpfold reduce sum n --block 1 | head -c 5\n"
                   "echo \" ${PIPESTATUS[0]}\""),
            "group 141\n");
}

}  // namespace
}  // namespace warpfold::test
