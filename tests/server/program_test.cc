// The warpfold-server program: its flags, exit statuses, signals and parent.

#include <fcntl.h>
#include <gmock/gmock.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <filesystem>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "tests/server/service_fixture.h"

namespace warpfold::test {
namespace {

namespace fs = std::filesystem;
using ::testing::HasSubstr;
using ::testing::MatchesRegex;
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

std::vector<char*> Pointers(Strings& strings) {
  std::vector<char*> pointers;
  for (std::string& text : strings) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

// Runs the program with `parent_` as its standard input and `ready_` as its standard output. Unless
// told otherwise it listens in `folder_`, on the CPU.
class ProgramTest : public ::testing::Test {
 protected:
  void Spawn(Strings arguments, Strings variables = {}) {
    arguments.insert(arguments.begin(),
                     fs::read_symlink("/proc/self/exe").replace_filename("warpfold-server"));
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

  void Signal(int signal) const { kill(pid_, signal); }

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

TEST_F(ProgramTest, AnnouncesItsAddressesAndStopsOnSigterm) {
  Spawn({"--listen", "127.0.0.1:0", "--listen", folder_.address(), "--ready-fd", "1"});
  const std::string lines = ready_.Drain();
  const std::string tcp = lines.substr(0, lines.find('\n'));
  ASSERT_THAT(tcp, MatchesRegex("127.0.0.1:[1-9][0-9]*"));
  EXPECT_EQ(lines, tcp + "\n" + folder_.address() + "\n");
  EXPECT_EQ(Caller(tcp).Reduce(SumOf({1, 2})).value(), 3);

  Signal(SIGTERM);
  EXPECT_EQ(AwaitExit(), 0);
  EXPECT_TRUE(fs::is_empty(folder_.path()));
  EXPECT_THAT(log_.Drain(), HasSubstr("listening on " + tcp));
}

TEST_F(ProgramTest, FlagsOverrideVariables) {
  Spawn({"--ready-fd", "1", "--log-level", "off"},
        {"WARPFOLD_STREAMS=3", "WARPFOLD_MEMORY_MIB=4096", "WARPFOLD_LOG_LEVEL=info"});
  ASSERT_EQ(ready_.Drain(), folder_.address() + "\n");
  {  // An idle connection would hold up the drain until its client next polls.
    grpc::ClientContext context;
    v1::GetServerInfoResponse info;
    EXPECT_TRUE(Caller(folder_.address()).stub().GetServerInfo(&context, {}, &info).ok());
    EXPECT_EQ(info.limits().streams(), 3);
    EXPECT_EQ(info.limits().memory_bytes(), int64_t{4} << 30);
  }
  Signal(SIGINT);
  EXPECT_EQ(AwaitExit(), 0);
  EXPECT_EQ(log_.Drain(), "");
}

TEST_F(ProgramTest, FollowsItsParentAndLeavesNothing) {
  Spawn({"--ready-fd", "1", "--parent-fd", "0"});
  ASSERT_EQ(ready_.Drain(), folder_.address() + "\n");
  const Caller caller(folder_.address());
  grpc::ClientContext context;
  const auto stalled = caller.stub().ReduceStream(&context);
  stalled->Write(SumHeader());
  EXPECT_EQ(caller.Reduce(SumOf({1, 2})).value(), 3);

  parent_.CloseWriter();
  EXPECT_EQ(AwaitExit(), 0);
  EXPECT_FALSE(stalled->Finish().ok());
  EXPECT_FALSE(fs::exists(folder_.path()));
}

TEST_F(ProgramTest, LeavesNothingIfItsParentDiesBeforeItStarts) {
  parent_.CloseWriter();
  Spawn({"--ready-fd", "1", "--parent-fd", "0"});
  EXPECT_EQ(AwaitExit(), 0);
  EXPECT_FALSE(fs::exists(folder_.path()));
}

TEST_F(ProgramTest, SurvivesAnnouncingToAParentThatDiedWhileItStarted) {
  ready_.CloseReader();
  Spawn({"--ready-fd", "1", "--parent-fd", "0"});
  char first_logged = 0;  // It logs once it is serving, and then announces.
  log_.CloseWriter();
  EXPECT_EQ(read(log_.reader(), &first_logged, 1), 1);
  log_.CloseReader();
  parent_.CloseWriter();
  EXPECT_EQ(AwaitExit(), 0);
  EXPECT_FALSE(fs::exists(folder_.path()));
}

TEST_F(ProgramTest, CudaFailsWithoutItsGpu) {
  Spawn({"--backend", "cuda", "--device", "1000", "--ready-fd", "1"});
  ASSERT_EQ(ready_.Drain(), "");
  EXPECT_EQ(AwaitExit(), 1);
  EXPECT_THAT(log_.Drain(), HasSubstr("cannot start"));
}

TEST_F(ProgramTest, AutoFallsBackAndSaysWhy) {
  Spawn({"--backend", "auto", "--device", "1000", "--ready-fd", "1"});
  ASSERT_EQ(ready_.Drain(), folder_.address() + "\n");
  EXPECT_EQ(Caller(folder_.address()).Reduce(SumOf({})).execution.backend(), "cpu");
  Signal(SIGTERM);
  EXPECT_THAT(log_.Drain(), HasSubstr("falling back to the CPU: "));
}

TEST_F(ProgramTest, BadUsageExitsWithTwo) {
  const Strings mistakes = {"--bogus",         "--streams=0",    "--streams=many",
                            "--backend=tpu",   "--listen=50051", "--log-level=loud",
                            "--staging-mib=0", "--ready-fd=0",   "--parent-fd=999",
                            "--memory-mib=-1"};
  for (const std::string& mistake : mistakes) {
    Spawn({mistake});
    EXPECT_EQ(AwaitExit(), 2) << mistake;
  }
  Spawn({}, {"WARPFOLD_BACKEND=cdua"});
  EXPECT_EQ(AwaitExit(), 2);
  const std::string log = log_.Drain();
  for (const std::string& mistake : mistakes) {
    EXPECT_THAT(log, HasSubstr(mistake.substr(0, mistake.find('='))));
  }
  EXPECT_THAT(log, HasSubstr("cdua"));
}

TEST_F(ProgramTest, PrintsItsVersion) {
  Spawn({"--version"});
  EXPECT_THAT(ready_.Drain(), MatchesRegex("warpfold-server [0-9]+\\.[0-9]+\\.[0-9]+\n"));
  EXPECT_EQ(AwaitExit(), 0);
}

}  // namespace
}  // namespace warpfold::test
