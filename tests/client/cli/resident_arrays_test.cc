// Resident arrays, and files that the server reads itself, from the command line.

#include <memory>
#include <numeric>
#include <set>
#include <vector>

#include "client/cli/private_server.h"
#include "tests/client/cli/cli_fixture.h"
#include "tests/client/fake_server.h"

namespace warpfold::test {
namespace {

// The commands share a server, which may read the folder "seen".
class CliStoreTest : public CliTest {
 protected:
  CliStoreTest() {
    std::filesystem::create_directory(shell_.path() / "seen");
    server_ = cli::PrivateServer::Start({.data_roots = {shell_.path() / "seen"}, .store_mib = 64})
                  .value();
    prelude_ = "export WARPFOLD_SERVER=" + server_->address() + "\n";
  }

  std::unique_ptr<cli::PrivateServer> server_;
};

TEST_F(CliStoreTest, PutsListsAndRemoves) {
  EXPECT_EQ(Output("warpfold put x/a a.npy && cat b.bin | warpfold put @ls - --dtype i16"), "");
  EXPECT_EQ(Output("warpfold put x/copy @x/a --json"),
            R"({"name": "x/copy", "dtype": "f32", "shape": [3], "bytes": 12, "sorted_bytes": 0, )"
            R"("ttl_seconds": null})"
            "\n");
  EXPECT_EQ(Output("warpfold rm x/copy; warpfold ls"),
            "name  dtype  shape  size  expires\n"
            "ls    i16    [3]     6 B    never\n"
            "x/a   f32    [3]    12 B    never\n");
  EXPECT_TRUE(Output("warpfold ls x/ --json").starts_with(R"({"arrays": [{"name": "x/a", )"));
  EXPECT_TRUE(Holds(Output("warpfold put t a.npy --ttl 9000; warpfold ls t"), "12 B   2h "));
  EXPECT_TRUE(Exits(2, "warpfold rm x/b ls t", "did you mean 'x/a'?"));
  EXPECT_EQ(Output("warpfold rm @x/a --json"), "{\"removed\": [\"x/a\"]}\n");
  EXPECT_TRUE(Exits(2, "warpfold reduce sum @ls", "it holds none"));
  EXPECT_TRUE(Exits(2, "warpfold put 'a b' a.npy", "name"));
  EXPECT_TRUE(Exits(0, "warpfold put legs pets.csv:legs", "put NaN for its 1 missing cell"));
}

TEST_F(CliStoreTest, GetsInEveryFormat) {
  Output("warpfold put a a.npy; warpfold put h b.bin --dtype bf16 --shape 1,3");
  Output(
      "for out in out.{npy,npz,safetensors,csv}; do\n"
      "  warpfold get a -o $out && warpfold compare a.npy $out || exit\n"
      "done");
  Output("warpfold get h -o h.bin && cmp h.bin b.bin");
  EXPECT_TRUE(Holds(Output("warpfold get h -o h.safetensors && warpfold compare h.safetensors @h"),
                    "h     bf16   [1, 3]"));
  EXPECT_EQ(
      Output("warpfold put m b.bin --dtype u8 --shape 3,2; warpfold get m -o m.csv; cat m.csv"),
      "m_0,m_1\n1,0\n2,0\n5,0\n");
  EXPECT_TRUE(Exits(2, "warpfold get h -o h.npy", "NumPy has no bf16"));
  EXPECT_TRUE(Exits(2, "warpfold get gone -o out.npy", "gone"));
  EXPECT_TRUE(Exits(2, "warpfold get a -o out.txt", "ends in .npy"));
  Output("warpfold compare a.npy out.npy; test ! -e h.npy");
}

TEST_F(CliStoreTest, AResidentArrayGoesWhereverAnInputDoes) {
  Output(
      "warpfold put a a.npy; printf '1\\n0\\n1\\n' | warpfold put k -; seq 0 2 2 | warpfold put o "
      "-");
  EXPECT_EQ(Output("warpfold reduce dot @a b.bin --dtype i16"), "dot  20.0\n");
  EXPECT_EQ(Output("warpfold reduce sum a.npy --keys @k"), "group  sum\n0      2.0\n1      4.0\n");
  EXPECT_EQ(Output("warpfold reduce sum @a --offsets @o"), "group  sum\n0      3.0\n");
  EXPECT_EQ(Output("seq 3 | warpfold reduce sum - --where @k --rows 1:"), "sum  3\n");
  EXPECT_TRUE(Holds(Output("warpfold describe @a --json"), R"("dtype": "f32", "shape": [3], )"));
  EXPECT_EQ(Output("warpfold compare @a @o", 1),
            "shapes differ: a is [3] in A and [2] in B\nFAIL: 1 pair of different shapes\n");
}

TEST_F(CliStoreTest, KeepsResults) {
  EXPECT_EQ(Output("warpfold reduce sum a.npy --block 2 -o @s; warpfold reduce sumsq @s"),
            "sumsq  18.0\n");
  EXPECT_EQ(Output("warpfold reduce min,max a.npy -o @m; warpfold reduce sse @m.min @m.max", 0,
                   "warpfold: kept as @m.min, @m.max\n"),
            "sse  4.0\n");
  const std::string command = " - --keys b.bin --dtype i16 -o @k --ttl 100 --json";
  EXPECT_TRUE(Holds(Output("seq 3 | warpfold reduce max" + command), R"("nulls": 3})"));
  EXPECT_EQ(Output("warpfold reduce count @k"), "count  3\n");
  const std::string json = Output("seq 3 | warpfold reduce mean" + command);
  EXPECT_TRUE(Holds(json, R"("stored": [{"name": "k", "dtype": "f64", "shape": [6], )"));
  EXPECT_TRUE(Holds(json, R"("nulls": 3})"));
  EXPECT_FALSE(Holds(json, R"("ttl_seconds": null)"));
}

TEST_F(CliStoreTest, LetsTheServerReadWhatItCan) {
  std::filesystem::copy_file(shell_.path() / "a.npy", shell_.path() / "seen/a.npy");
  EXPECT_EQ(Output("warpfold put a seen/a.npy --server-reads; warpfold reduce sum @a"),
            "sum  6.0\n");
  // The pipe can be read only once, so the fall back comes before the call.
  const Shell::Outcome outcome = shell_.Run(
      prelude_ + "seq 3 | warpfold reduce dot - a.npy --where seen/a.npy --server-reads");
  EXPECT_EQ(outcome.out, "dot  14.0\n");
  EXPECT_TRUE(Holds(outcome.err, "/a.npy, since the server cannot read it"));
  EXPECT_FALSE(Holds(outcome.err, "seen/a.npy"));
}

TEST_F(CliStoreTest, SpreadsALargeFileOverConnections) {
  std::vector<int32_t> values(5'000'000);
  std::iota(values.begin(), values.end(), 0);
  shell_.Write("big.npy", Npy(NpyHeader("<i4", {std::ssize(values)}), Packed(values)));
  EXPECT_EQ(Output("warpfold put big big.npy --connections 2\n"
                   "warpfold reduce sum,mismatches big.npy @big\n"
                   "warpfold reduce argmax big.npy --connections 2"),
            "sum         12499997500000\nmismatches  0\nargmax  4999999\n");

  const FakeServer fake({});
  shell_.Run("warpfold reduce sum big.npy --connections 2 --server " + fake.address());
  std::set<std::string> peers;
  for (const FakeServer::Call& call : fake.Calls()) peers.insert(call.peer);
  EXPECT_EQ(peers.size(), 2);
}

TEST_F(CliTest, SendsNoBytesThatTheServerCanRead) {
  // The fake answers with the sum of the bytes that it was sent.
  const FakeServer fake({});
  const std::string command = "warpfold reduce sum --dtype u8 --server " + fake.address();
  EXPECT_EQ(Output(command + " b.bin --server-reads"), "sum  0.0\n");
  EXPECT_EQ(Output(command + " b.bin"), "sum  8.0\n");
  EXPECT_EQ(Output("cat b.bin | " + command + " - --server-reads"), "sum  8.0\n");
}

TEST_F(CliTest, ThePrivateServerMayReadJustTheFoldersNeeded) {
  shell_.Write("swapped.npy", Npy(NpyHeader(">i2", {3}), Packed<int16_t>({0, 0, 0})));
  Output("mkdir 'x,y: z'; mv a.npy 'x,y: z'; ln -s 'x,y: z/a.npy' link.npy");
  const std::string warpfold = WithServerScript(
      R"(printf '%s\n' "$@" | grep -e --data-root > roots; exec bin/warpfold-server "$@")");
  EXPECT_EQ(Output(warpfold + " reduce sum link.npy --keys swapped.npy"),
            "group  sum\n0      6.0\n");
  EXPECT_EQ(shell_.Read("roots"),
            "--data-root=" + std::filesystem::canonical(shell_.path()).string() + "/x,y: z\n");
}

}  // namespace
}  // namespace warpfold::test
