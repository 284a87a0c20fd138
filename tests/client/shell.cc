#include "tests/client/shell.h"

#include <sys/wait.h>

#include <cstdlib>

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
  const int status = std::system(("exec bash " + script).c_str());
  return {WIFEXITED(status) ? WEXITSTATUS(status) : -1, Read("out"), Read("err")};
}

}  // namespace warpfold::test
