// Runs the programs as a user would.

#ifndef WARPFOLD_TESTS_CLIENT_CLI_SHELL_H_
#define WARPFOLD_TESTS_CLIENT_CLI_SHELL_H_

#include <cstdint>
#include <filesystem>
#include <string>

#include "tests/client/files.h"

namespace warpfold::test {

// Runs bash commands in a scratch folder. The programs beside this test come first on PATH, TMPDIR
// is an empty folder, and WARPFOLD_SERVER and WARPFOLD_CLIENT_* are unset.
class Shell : public ScratchFolder {
 public:
  struct Outcome {
    // -1 if a signal ended it.
    int status;
    std::string out;
    std::string err;
  };

  Shell();

  Outcome Run(const std::string& command) const;

  // With standard output and standard error on a terminal, which `out` gets, in a UTF-8 locale.
  Outcome RunOnTerminal(const std::string& command, uint16_t width = 80) const;

  // The whole script for `command`, for a caller that starts bash itself.
  std::string Script(const std::string& command) const;

  std::filesystem::path tmpdir() const { return path() / "tmp"; }
};

}  // namespace warpfold::test

#endif  // WARPFOLD_TESTS_CLIENT_CLI_SHELL_H_
