// What the tests of the warpfold command share. A command that would use the default address must
// always be given another.

#ifndef WARPFOLD_TESTS_CLIENT_CLI_CLI_FIXTURE_H_
#define WARPFOLD_TESTS_CLIENT_CLI_CLI_FIXTURE_H_

#include <gtest/gtest.h>

#include <filesystem>
#include <string>

#include "tests/client/cli/shell.h"

namespace warpfold::test {

inline testing::AssertionResult Holds(const std::string& text, const std::string& words) {
  if (text.find(words) != std::string::npos) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "got:\n" << text;
}

class CliTest : public testing::Test {
 protected:
  CliTest() {
    shell_.Write("a.npy", Npy(NpyHeader("<f4", {3}), Packed<float>({1, 2, 3})));
    shell_.Write("b.bin", Packed<int16_t>({1, 2, 5}));
    shell_.Write("pets.csv", "kind,legs,kg\ndog,4,30.5\nhen,2,2\ndog,,9.5\nfish,0,0.25\n");
  }

  void TearDown() override { EXPECT_TRUE(std::filesystem::is_empty(shell_.tmpdir())); }

  // What a command prints, if it ends with `status` and has just these messages.
  std::string Output(const std::string& command, int status = 0, const std::string& messages = "") {
    const Shell::Outcome outcome = shell_.Run(prelude_ + command);
    EXPECT_EQ(outcome.status, status) << command;
    EXPECT_EQ(outcome.err, messages) << command;
    return outcome.out;
  }

  testing::AssertionResult Exits(int status, const std::string& command, const std::string& words) {
    const Shell::Outcome outcome = shell_.Run(prelude_ + command);
    if (outcome.status == status && outcome.out.empty() && Holds(outcome.err, words)) {
      return testing::AssertionSuccess();
    }
    return testing::AssertionFailure() << outcome.status << ": " << outcome.out << outcome.err;
  }

  // Puts a script where a copy of the command finds its server. Returns that copy's name.
  std::string WithServerScript(const std::string& script) {
    std::filesystem::copy_file(shell_.path() / "bin/warpfold", shell_.path() / "warpfold");
    std::filesystem::permissions(shell_.Write("warpfold-server", "#!/bin/bash\n" + script),
                                 std::filesystem::perms::owner_all);
    // The copy has lost any libraries that were found relative to the original.
    return "LD_LIBRARY_PATH=$PWD/bin/../lib:$LD_LIBRARY_PATH ./warpfold";
  }

  Shell shell_;
  // Runs before each command of Output and Exits.
  std::string prelude_;
};

}  // namespace warpfold::test

#endif  // WARPFOLD_TESTS_CLIENT_CLI_CLI_FIXTURE_H_
