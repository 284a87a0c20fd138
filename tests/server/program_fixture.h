// A fixture that runs the warpfold-server program.

#ifndef WARPFOLD_TESTS_SERVER_PROGRAM_FIXTURE_H_
#define WARPFOLD_TESTS_SERVER_PROGRAM_FIXTURE_H_

#include <fcntl.h>
#include <gtest/gtest.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "tests/server/test_server.h"

namespace warpfold::test {

using Strings = std::vector<std::string>;

class Pipe {
 public:
  Pipe() { EXPECT_EQ(pipe2(ends_.data(), O_CLOEXEC), 0); }
  ~Pipe() {
    CloseReader();
    CloseWriter();
  }
  Pipe(const Pipe&) = delete;
  Pipe& operator=(const Pipe&) = delete;

  int reader() const { return ends_[0]; }
  int writer() const { return ends_[1]; }
  void CloseReader() { close(std::exchange(ends_[0], -1)); }
  void CloseWriter() { close(std::exchange(ends_[1], -1)); }

  // Waits for a line that has this text, and returns it. It is empty at end-of-file.
  std::string AwaitLine(std::string_view text) {
    CloseWriter();
    std::string line;
    for (char byte = 0; read(reader(), &byte, 1) == 1;) {
      if (byte != '\n') {
        line.push_back(byte);
      } else if (line.find(text) != std::string::npos) {
        return line;
      } else {
        line.clear();
      }
    }
    return "";
  }

  // Everything up to end-of-file.
  std::string Drain() {
    CloseWriter();
    std::string text;
    for (char byte = 0; read(reader(), &byte, 1) == 1;) text.push_back(byte);
    return text;
  }

 private:
  std::array<int, 2> ends_ = {-1, -1};
};

inline std::vector<char*> Pointers(Strings& strings) {
  std::vector<char*> pointers;
  for (std::string& text : strings) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

// Runs the program with `parent_` as its standard input and `ready_` as its standard output. Unless
// told otherwise it listens in `folder_`, on the CPU.
class ProgramTest : public ::testing::Test {
 protected:
  void Spawn(Strings arguments, Strings variables = {}, const char* program = "warpfold-server") {
    arguments.insert(arguments.begin(),
                     std::filesystem::read_symlink("/proc/self/exe").replace_filename(program));
    // Of two settings of a variable, the first counts.
    variables.push_back("WARPFOLD_LISTEN=" + folder_.address());
    variables.emplace_back("WARPFOLD_BACKEND=cpu");
    for (char** entry = environ; *entry != nullptr; ++entry) {
      if (!std::string_view(*entry).starts_with("WARPFOLD_")) variables.emplace_back(*entry);
    }
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, parent_.reader(), STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, ready_.writer(), STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, log_.writer(), STDERR_FILENO);
    const int error = posix_spawn(&pid_, arguments[0].c_str(), &actions, nullptr,
                                  Pointers(arguments).data(), Pointers(variables).data());
    posix_spawn_file_actions_destroy(&actions);
    if (error != 0) throw std::system_error(error, std::generic_category(), arguments[0]);
  }

  // With a GPU that has this fault. Returns once it serves.
  void SpawnFaulty(const std::string& fault, const std::string& backend) {
    Spawn({"--ready-fd", "1", "--backend", backend}, {"FAULT=" + fault}, "faulty_server");
    EXPECT_EQ(ready_.Drain(), folder_.address() + "\n");
  }

  // Returns its path.
  std::string WriteFile(const std::string& name, const std::string& text) const {
    std::ofstream(folder_.path() / name) << text;
    return folder_.path() / name;
  }

  void Signal(int signal) const { kill(pid_, signal); }

  int64_t ResidentMiB() const {
    int64_t size = 0;
    int64_t pages = 0;
    std::ifstream("/proc/" + std::to_string(pid_) + "/statm") >> size >> pages;
    return pages * getpagesize() >> 20;
  }

  // -1 if a signal killed it.
  int AwaitExit() {
    int status = 0;
    waitpid(std::exchange(pid_, 0), &status, 0);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
  }

  void TearDown() override {
    if (pid_ == 0) return;
    Signal(SIGKILL);
    AwaitExit();
  }

  SocketFolder folder_;
  Pipe parent_;
  Pipe ready_;
  Pipe log_;

 private:
  pid_t pid_ = 0;
};

}  // namespace warpfold::test

#endif  // WARPFOLD_TESTS_SERVER_PROGRAM_FIXTURE_H_
