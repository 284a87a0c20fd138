#include "tests/client/cli/shell.h"

#include <pty.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <stdexcept>
#include <thread>

namespace warpfold::test {

Shell::Shell() {
  std::filesystem::create_directory(tmpdir());
  // Under this short name, the programs' folder needs no quoting.
  std::filesystem::create_directory_symlink(
      std::filesystem::read_symlink("/proc/self/exe").parent_path(), path() / "bin");
}

std::string Shell::Script(const std::string& command) const {
  return "cd " + path().string() + " || exit 99\n" +
         "export PATH=$PWD/bin:$PATH TMPDIR=$PWD/tmp\n"
         "unset WARPFOLD_SERVER ${!WARPFOLD_CLIENT_*}\n" +
         command + "\n";
}

Shell::Outcome Shell::Run(const std::string& command) const {
  const std::string script = Write("script", Script("exec </dev/null >out 2>err\n" + command));
  // NOLINTNEXTLINE(bugprone-command-processor): to run a shell is this class's job.
  const int status = std::system(("exec bash " + script).c_str());
  return {WIFEXITED(status) ? WEXITSTATUS(status) : -1, Read("out"), Read("err")};
}

Shell::Outcome Shell::RunOnTerminal(const std::string& command, uint16_t width) const {
  int screen = -1;
  int terminal = -1;
  termios raw = {};
  cfmakeraw(&raw);
  const winsize size = {.ws_row = 24, .ws_col = width};
  if (openpty(&screen, &terminal, nullptr, &raw, &size) != 0) throw std::runtime_error("openpty");
  std::string shown;
  std::thread reader([&] {
    std::array<char, 4096> piece;
    for (ssize_t count; (count = read(screen, piece.data(), piece.size())) > 0;) {
      shown.append(piece.data(), count);
    }
  });
  Outcome outcome =
      Run("exec >&" + std::to_string(terminal) +
          " 2>&1; unset NO_COLOR LC_ALL LC_CTYPE; export TERM=xterm LANG=C.UTF-8\n" + command);
  close(terminal);
  reader.join();
  close(screen);
  outcome.out = shown;
  return outcome;
}

}  // namespace warpfold::test
