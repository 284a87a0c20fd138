#include "bench/service/process.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <system_error>

#include "bench/measure.h"

namespace warpfold::bench {

ServerProcess::ServerProcess(std::vector<std::string> command) {
  std::array<int, 2> ready{};
  std::array<int, 2> parent{};
  if (pipe2(ready.data(), O_CLOEXEC) != 0 || pipe2(parent.data(), O_CLOEXEC) != 0) {
    Die("cannot make a pipe");
  }
  std::vector<char*> argv(command.size() + 1);
  std::ranges::transform(command, argv.begin(), [](std::string& word) { return word.data(); });

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, parent[0], kParentFd);
  posix_spawn_file_actions_adddup2(&actions, ready[1], kReadyFd);
  const int error = posix_spawn(&pid_, argv[0], &actions, nullptr, argv.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) Die("cannot run " + command[0] + ": " + std::generic_category().message(error));
  close(parent[0]);
  close(ready[1]);
  lifeline_ = parent[1];

  for (char c = 0; read(ready[0], &c, 1) == 1 && c != '\n';) address_ += c;
  close(ready[0]);
  if (address_.empty()) Die(command[0] + " did not start");
}

ServerProcess::~ServerProcess() {
  close(lifeline_);
  waitpid(pid_, nullptr, 0);
}

}  // namespace warpfold::bench
