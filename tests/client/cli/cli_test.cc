// The warpfold command, end to end. Commands that would use the default address always get
// --server.

#include <fcntl.h>
#include <gtest/gtest.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cmath>
#include <csignal>
#include <regex>

#include "tests/client/cli/cli_fixture.h"
#include "tests/client/fake_server.h"
#include "tests/server/test_server.h"

namespace warpfold::test {
namespace {

namespace fs = std::filesystem;

TEST_F(CliTest, PrintsATableOrJson) {
  EXPECT_EQ(Output("warpfold reduce sum,argmax,sum,any a.npy"),
            "sum     6.0\nargmax  2\nany     true\n");
  EXPECT_EQ(Output("warpfold reduce sum,argmax a.npy --json --backend cpu"),
            "{\"backend\": \"cpu\", \"results\": {\"sum\": 6.0, \"argmax\": 2}}\n");
  EXPECT_TRUE(Output("warpfold --version").starts_with("warpfold 0."));
  EXPECT_NE(Output("warpfold reduce --help").find("argmax_abs_diff"), std::string::npos);
}

TEST_F(CliTest, ReadsStandardInputAndPipes) {
  shell_.Write("t", Safetensors(R"({"w": {"dtype": "U8", "shape": [1], "data_offsets": [0, 1]},
                                    "v": {"dtype": "U8", "shape": [1], "data_offsets": [1, 2]}})",
                                "AB"));
  EXPECT_EQ(Output("warpfold reduce sum - < a.npy"), "sum  6.0\n");
  EXPECT_EQ(Output("cat a.npy | warpfold reduce sum /dev/stdin"), "sum  6.0\n");
  EXPECT_EQ(Output("cat t | warpfold reduce sum -:v"), "sum  66\n");
  EXPECT_EQ(Output("cat b.bin | warpfold reduce sse a.npy - --dtype i16"), "sse  4.0\n");
  EXPECT_EQ(Output("head -c 9000000 /dev/zero | warpfold reduce count - --dtype f32 --shape -1,9"),
            "count  2250000\n");
  EXPECT_EQ(Output("{ read -r -N 2; warpfold reduce sum - --dtype u8; } < <(printf abA)"),
            "sum  65\n");
  EXPECT_EQ(Output("cat a.npy | { cat b.bin | warpfold reduce dot /dev/fd/3 - --dtype i16; } 3<&0"),
            "dot  20.0\n");
}

TEST_F(CliTest, BadUsageOrInputExitsWith2BeforeAnyServerStarts) {
  const std::string warpfold = WithServerScript("exit 1");
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"", "give a command"},
      {"redcue sum a.npy", "did you mean 'reduce'?"},
      {"reduce sum", "required"},
      {"reduce sum a.npy --bogus", "unknown flag --bogus (see warpfold reduce --help)"},
      {"reduce sum a.npy --axsi=0", "unknown flag --axsi; did you mean '--axis'?"},
      {"reduce sum a.npy a.npy a.npy", "not expected"},
      {"reduce maen a.npy", "did you mean 'mean'?"},
      {"reduce dot a.npy", "dot needs two arrays"},
      {"reduce sum gone.npy", "gone.npy: cannot open"},
      {"reduce sum b.bin", "--dtype"},
      {"reduce sum b.bin --dtype float", "choose from bool"},
      {"reduce sum b.bin --shape 3", "needs --dtype"},
      {"reduce dot a.npy b.bin --dtype u8", "a is [3] and b is [6]"},
      {"reduce var a.npy --ddof 1.5", "--ddof takes whole numbers"},
      {"reduce var a.npy --ddof -1", "ddof must not be negative"},
      {"reduce sum a.npy --nan drop", "--nan takes"},
      {"reduce sum a.npy --timeout 0", "--timeout"},
      {"reduce sum a.npy --backend tpu", "tpu"},
      {"reduce sum a.npy --backend cpu --server unix:$PWD/none", "--backend"},
      {"reduce sum a.npy --axis 1", "no axis 1 in an input of rank 1"},
      {"reduce sum a.npy --axis ''", "--axis needs at least one axis"},
      {"reduce sum a.npy --axis x", "--axis takes whole numbers"},
      {"reduce sum a.npy --block -1", "must be positive, but it is -1"},
      {"reduce sum a.npy --axis 0 --keys a.npy", "--axis and --keys exclude each other"},
      {"reduce sum a.npy --block 1 --offsets a.npy", "--block and --offsets exclude each other"},
      {"reduce sum a.npy --groups 2", "needs --keys"},
      {"reduce sum a.npy --keys a.npy", "keys must be integers, not f32"},
      {"reduce sum a.npy --offsets gone.npy", "gone.npy: cannot open"},
      {"reduce sum - --keys - < <(cat a.npy)", "only one of the inputs"},
      {"reduce sum a.npy --by x", "--by names a column of a table"},
      {"reduce sum a.npy --rows 1", "--rows takes START:STOP"},
      {"reduce sum a.npy --where-min 1", "need --where"},
      {"reduce sum a.npy --where a.npy --where-max 18446744073709551615", "neither an int64"},
      {"reduce sum a.npy --ttl 5", "-o @name"},
      {"reduce sum a.npy --connections 0", "--connections takes 1 to 64"},
      {"reduce quantile a.npy", "quantile needs --q"},
      {"reduce quantile a.npy --q 50", "from 0 to 1"},
      {"reduce topk a.npy", "topk needs --k"},
      {"reduce argtopk a.npy --k 1", "comes with topk"},
      {"reduce histogram a.npy --range 1", "--range takes LO,HI"},
      {"reduce sum,max a.npy -o out.npy", "holds one array, and this gives 2"},
      {"reduce sum,histogram a.npy -o out.csv", "table of their own"},
      {"reduce sum a.npy -o out.txt", "ends in .npy, .npz, .csv"},
      {"describe a.npy gone.npy", "gone.npy: cannot open"},
      {"describe a.npy --dtype u8", "--dtype is for raw binary"},
      {"describe a.npy --ddof -1", "ddof must not be negative"},
      {"describe a.npy -o out.npy", "ends in .csv"},
      {"compare a.npy", "B is required"},
      {"compare a.npy a.npy --rtol -1", "rtol"},
      {"completion fish", "not for 'fish'"},
      {"reduce sum a.npy -o gone/out.npy", "gone/out.npy: cannot write it: No such file"},
      {"reduce sum a.npy -o folder.npy $(mkdir folder.npy)", "not a regular file"},
      {"reduce dot - - < <(cat a.npy)", "only one of the inputs"},
      {"reduce sum $'\\e[2J'", R"(\x1b[2J: cannot open)"}};
  const std::string prefix = warpfold + " ";
  for (const auto& [arguments, words] : cases) {
    EXPECT_TRUE(Exits(2, prefix + arguments, words)) << arguments;
  }
}

TEST_F(CliTest, FaultsThatShowLaterExitWith2Too) {
  EXPECT_TRUE(Exits(2, "head -c -1 a.npy | warpfold reduce sum -", "input: it is truncated"));
  EXPECT_TRUE(Exits(2, "cat b.bin | warpfold reduce sum - --dtype f32", "not a multiple"));
  EXPECT_TRUE(Exits(2, "warpfold reduce sum a.npy > /dev/full", "cannot write"));
}

TEST_F(CliTest, IgnoresTheOptionsOfOtherOperations) {
  EXPECT_EQ(Output("warpfold reduce sum a.npy --bins 0"), "sum  6.0\n");
}

TEST_F(CliTest, GroupsByAxesAndBlocks) {
  shell_.Write("t.npy", Npy(NpyHeader("<i2", {2, 2}), Packed<int16_t>({1, 2, 3, 40})));
  for (const std::string flag : {"--axis -1", "--axis=-1", "--axis 1", "--block 2"}) {
    EXPECT_EQ(Output("warpfold reduce sum " + flag + " t.npy"),
              "group  sum\n0        3\n1       43\n");
  }
  EXPECT_EQ(Output("warpfold reduce sum t.npy --axis -1,-2"), "sum  46\n");
}

TEST_F(CliTest, ReadsKeysAndOffsetsFromPipes) {
  shell_.Write("k.npy", Npy(NpyHeader(">i2", {3}), Swapped(Packed<int16_t>({1, 0, 1}), 2)));
  const std::string sums = "group  sum\n0      2.0\n1      4.0\n";
  EXPECT_EQ(Output("cat k.npy | warpfold reduce sum a.npy --keys -"), sums);
  EXPECT_EQ(Output("cat a.npy | warpfold reduce sum - --keys <(cat k.npy) --groups 2"), sums);
  EXPECT_EQ(Output(R"(printf '\1\0\1' | warpfold reduce sum a.npy --keys - --dtype u8)"), sums);
  EXPECT_EQ(Output(R"(printf '\0\2' | warpfold reduce sum a.npy --offsets - --dtype u8)"),
            "group  sum\n0      3.0\n");
  EXPECT_EQ(Output("zeros() { head -c 3000000 /dev/zero; }\n"
                   "warpfold reduce count <(zeros) --keys <(zeros) --dtype u8"),
            "group    count\n0      3000000\n");
  EXPECT_TRUE(Exits(2, "head -c -1 k.npy | warpfold reduce sum a.npy --keys -", "truncated"));
}

TEST_F(CliTest, SavesNpyFilesWithNullsFilled) {
  // What -o saves, which must have this header.
  const auto saved = [this](const std::string& arguments, const std::string& descr,
                            const std::string& shape) {
    EXPECT_EQ(Output("warpfold reduce " + arguments + " -o out.npy"), "");
    std::string header =
        "{'descr': '" + descr + "', 'fortran_order': False, 'shape': " + shape + ", }";
    header.resize(117, ' ');
    const std::string file = shell_.Read("out.npy");
    EXPECT_EQ(file.substr(0, 128), std::string("\x93NUMPY\1\0\x76\0", 10) + header + "\n");
    return file.substr(128);
  };
  shell_.Write("k.npy", Npy(NpyHeader("<i2", {3}), Packed<int16_t>({2, 0, 2})));
  EXPECT_EQ(saved("max a.npy --keys k.npy", "<f8", "(3,)"), Packed<double>({2, NAN, 3}));
  EXPECT_EQ(saved("argmax a.npy --keys k.npy", "<i8", "(3,)"), Packed<int64_t>({1, -1, 2}));
  EXPECT_EQ(saved("any a.npy --keys k.npy", "|b1", "(3,)"), Packed<uint8_t>({1, 0, 1}));
  EXPECT_EQ(saved("min b.bin --dtype u16", "<u8", "()"), Packed<uint64_t>({1}));
  EXPECT_EQ(saved("sum b.bin --dtype i16 --shape 1,3,1 --axis 0", "<i8", "(3, 1)"),
            Packed<int64_t>({1, 2, 5}));

  EXPECT_EQ(Output("warpfold reduce sum a.npy -o out.npy --json --backend cpu"),
            "{\"backend\": \"cpu\", \"results\": {\"sum\": 6.0}}\n");
}

TEST_F(CliTest, ReplacesAFileWholeOrNotAtAll) {
  Output(
      "mkdir saved; printf old > saved/x.npy; chmod 640 saved/x.npy; ln -s saved/x.npy link.npy");
  const std::string command = "warpfold reduce sum a.npy --keys b.bin --dtype i16 -o link.npy";
  EXPECT_TRUE(Exits(2, command + " --groups 5", "position 2"));
  EXPECT_TRUE(Exits(2, "ulimit -f 1; " + command + " --groups 999", "link.npy: cannot write it"));
  EXPECT_EQ(Output("ls -A saved; cat saved/x.npy"), "x.npy\nold");
  EXPECT_EQ(Output("umask 077; " + command + "; ls -A saved; stat -c '%a %s' saved/x.npy"),
            "x.npy\n640 176\n");
}

TEST_F(CliTest, TalksToAGivenServer) {
  const TestServer server;
  const std::string flag = " --server " + server.address();
  EXPECT_EQ(Output("warpfold health" + flag), "SERVING\n");
  EXPECT_EQ(Output("warpfold --json" + flag + " health"), "{\"status\": \"SERVING\"}\n");
  EXPECT_NE(Output("warpfold info --json" + flag).find(R"("backend": "cpu")"), std::string::npos);
  // The fake sums bytes, which shows that no private server answered.
  const FakeServer fake({});
  EXPECT_EQ(Output("WARPFOLD_SERVER=" + fake.address() + " warpfold reduce max b.bin --dtype i16"),
            "max  8.0\n");
}

TEST_F(CliTest, ShowsTheServersLimits) {
  const TestServer server({.limits = {.max_calls = 11,
                                      .max_queued_requests = 12,
                                      .max_bytes_in_flight = 1 << 30,
                                      .request = {.max_groups = 13},
                                      .idle = std::chrono::milliseconds(1500)}});
  const std::string info = Output("warpfold info --json --server " + server.address());
  EXPECT_NE(
      info.find(R"("max_queued_requests": 12, "max_calls": 11, )"
                R"("max_bytes_in_flight": 1073741824, "max_groups": 13, "idle_seconds": 1.5})"),
      std::string::npos)
      << info;
}

TEST_F(CliTest, LoopbackBypassesAProxy) {
  const TestServer server;
  const FakeServer not_a_proxy({});
  EXPECT_EQ(Output("unset no_proxy no_grpc_proxy; grpc_proxy=http://" + not_a_proxy.address() +
                   " warpfold health --timeout 60 --server " + server.address()),
            "SERVING\n");
}

TEST_F(CliTest, AServersFaultExitsWith3) {
  EXPECT_TRUE(Exits(3, "warpfold info --server unix:$PWD/none", "none: UNAVAILABLE"));
  const FakeServer stalled({.hold = true, .serving = false});
  const std::string flag = " --server " + stalled.address();
  EXPECT_TRUE(Exits(3, "warpfold health" + flag, "not serving"));
  EXPECT_TRUE(Exits(3, "warpfold reduce sum a.npy --timeout 0.1" + flag, "DEADLINE_EXCEEDED"));
}

TEST_F(CliTest, TheTimeoutCoversAStalledPipe) {
  EXPECT_TRUE(Exits(3, "mkfifo stalled; warpfold reduce sum stalled --timeout 0.1", "has stalled"));
}

TEST_F(CliTest, ShowsWhyThePrivateServerDidNotStart) {
  EXPECT_TRUE(Exits(3, "WARPFOLD_BACKEND=tpu warpfold reduce sum a.npy", "tpu is not auto"));
  const std::string warpfold = WithServerScript("exec sleep 600");
  EXPECT_TRUE(Exits(3, warpfold + " reduce sum a.npy --timeout 0.1", "before it was ready"));
  fs::remove(shell_.path() / "warpfold-server");
  EXPECT_EQ(Output(warpfold + " reduce sum a.npy"), "sum  6.0\n");
  EXPECT_TRUE(Exits(3, "PATH=$PWD/none " + warpfold + " reduce sum a.npy", "nor on PATH"));
}

TEST_F(CliTest, OnlyALargeInputStartsTheGpu) {
  const std::string warpfold =
      "unset WARPFOLD_BACKEND; truncate -s 1T huge; truncate -s 100M medium; eval $setup; " +
      WithServerScript("echo $@ queues=$CUDA_DEVICE_MAX_CONNECTIONS. >&2");
  EXPECT_TRUE(Exits(3, warpfold + " describe a.npy", "--backend=cpu"));
  EXPECT_TRUE(Exits(3, warpfold + " describe a.npy --backend auto", "--backend=cpu"));
  EXPECT_TRUE(Exits(3, warpfold + " describe a.npy --backend cuda", "--backend=cuda"));
  EXPECT_TRUE(Exits(3, "setup='export WARPFOLD_BACKEND=cuda'; " + warpfold + " describe a.npy",
                    "--backend=cuda"));
  EXPECT_TRUE(Exits(3, warpfold + " describe huge --dtype f32", "--backend=auto"));
  EXPECT_TRUE(Exits(3, warpfold + " reduce sum medium --dtype f32", "--backend=cpu"));
  EXPECT_TRUE(Exits(3, warpfold + " reduce median medium --dtype f32", "--backend=auto"));
  const std::string unset = "unset CUDA_DEVICE_MAX_CONNECTIONS; " + warpfold;
  EXPECT_TRUE(Exits(3, unset + " reduce sum a.npy", "queues=1."));
  EXPECT_TRUE(Exits(3, unset + " reduce median a.npy", "queues=8."));
  EXPECT_TRUE(Exits(3, "export CUDA_DEVICE_MAX_CONNECTIONS=4; " + warpfold + " describe a.npy",
                    "queues=4."));
}

TEST_F(CliTest, ThePrivateServerInheritsOnlyTheChoiceOfDevice) {
  const std::string warpfold = WithServerScript("echo [${!WARPFOLD_*}] $KEPT >&2");
  EXPECT_TRUE(Exits(3,
                    "KEPT=yes WARPFOLD_BACKEND=cpu WARPFOLD_DEVICE=0 WARPFOLD_LISTEN=unix:x "
                    "WARPFOLD_METRICS_LISTEN=127.0.0.1:0 WARPFOLD_TOKEN_FILE=x WARPFOLD_TLS_CERT=x "
                    "WARPFOLD_TLS_KEY=x WARPFOLD_TLS_CLIENT_CA=x WARPFOLD_CLIENT_TLS=1 " +
                        warpfold + " reduce sum a.npy",
                    "[WARPFOLD_BACKEND WARPFOLD_DEVICE] yes"));
}

TEST_F(CliTest, CopesWithAnyTmpdir) {
  for (const std::string& name : {std::string(120, 'x'), std::string("a%20b?c")}) {
    EXPECT_EQ(Output("export TMPDIR=$PWD/'" + name + "'; mkdir \"$TMPDIR\"\n" +
                     "warpfold reduce sum a.npy && rmdir \"$TMPDIR\""),
              "sum  6.0\n");
  }
  EXPECT_EQ(Output("TMPDIR=$PWD/none warpfold reduce sum a.npy <&-"), "sum  6.0\n");
}

TEST_F(CliTest, LeavesNothingBehindWhenKilled) {
  for (const int signal : {SIGKILL, SIGINT, SIGTERM}) {
    // The command and its server inherit `alive`, so it ends when both have exited.
    std::array<int, 2> input{};
    std::array<int, 2> alive{};
    ASSERT_EQ(pipe2(input.data(), O_CLOEXEC), 0);
    ASSERT_EQ(pipe(alive.data()), 0);
    std::string script =
        shell_.Write("script", shell_.Script("exec warpfold reduce sum - --dtype u8"));
    std::string bash = "bash";
    const std::array<char*, 3> arguments = {bash.data(), script.data(), nullptr};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, input[0], STDIN_FILENO);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    sigset_t all;
    sigfillset(&all);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGDEF);
    pid_t pid = 0;
    ASSERT_EQ(posix_spawnp(&pid, "bash", &actions, &attributes, arguments.data(), environ), 0);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    close(input[0]);
    close(alive[1]);

    // A pipe holds far less, so when this returns the command is streaming.
    const std::string data(4 << 20, 'x');
    ASSERT_EQ(write(input[1], data.data(), data.size()), std::ssize(data));
    ASSERT_FALSE(fs::is_empty(shell_.tmpdir()));
    const fs::path folder = fs::directory_iterator(shell_.tmpdir())->path();
    EXPECT_EQ(fs::status(folder).permissions(), fs::perms::owner_all);
    EXPECT_TRUE(fs::is_socket(folder / "socket"));

    ASSERT_EQ(kill(-pid, signal), 0);  // The whole group, as a terminal does.
    int status = 0;
    ASSERT_EQ(waitpid(pid, &status, 0), pid);
    EXPECT_TRUE(WIFSIGNALED(status));
    char byte = 0;
    EXPECT_EQ(read(alive[0], &byte, 1), 0);
    EXPECT_TRUE(fs::is_empty(shell_.tmpdir()));
    close(input[1]);
    close(alive[0]);
  }
}

#ifdef WARPFOLD_EXAMPLES
TEST_F(CliTest, TheQuickstartRuns) {
  const TestServer server;
  EXPECT_EQ(Output("quickstart " + server.address()),
            "sum 3.75\nsquared error 16.25, worst at 3\n");
}

TEST_F(CliTest, TheAssemblyKeepsEveryBit) {
  const TestServer server;
  const std::string output = Output("assembly " + server.address());
  EXPECT_TRUE(std::regex_search(
      output,
      std::regex(R"(component [1-9].* N\n.* of 46875:\n  warpfold   0\n  a \+= loop  [1-9])")))
      << output;
}
#endif

}  // namespace
}  // namespace warpfold::test
