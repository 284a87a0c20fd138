// The command neither reads the wrong bytes of a file nor destroys one.

#include <memory>
#include <string>
#include <vector>

#include "client/cli/private_server.h"
#include "client/formats/catalog.h"
#include "tests/client/cli/cli_fixture.h"
#include "tests/client/zip_file.h"

namespace warpfold::test {
namespace {

class CliFilesTest : public CliTest {
 protected:
  // The flags for each way that a file's bytes can take to a server.
  std::vector<std::string> Ways() const {
    const std::string shared = " --server " + server_->address();
    return {"", shared, shared + " --server-reads", shared + " --connections 2"};
  }

  // Runs `change` once the header of v.npy has been read, and before its data is.
  static std::string Interrupted(const std::string& way, const std::string& change) {
    return "cp a.npy v.npy; touch -d yesterday v.npy; rm -f pipe; mkfifo pipe\n"
           "{ " +
           change +
           "; echo 1 1 1; } >pipe &\n"
           "warpfold reduce sum v.npy --where pipe" +
           way;
  }

  std::unique_ptr<cli::PrivateServer> server_ =
      cli::PrivateServer::Start({.data_roots = {shell_.path()}, .store_mib = 64}).value();
};

TEST_F(CliFilesTest, ReadsTheFileWhoseHeaderItParsedThoughAnotherTakesItsName) {
  shell_.Write("other.npy", Npy(NpyHeader("<i4", {3}), Packed<int32_t>({1 << 30, 1 << 30, 7})));
  for (const std::string& way : Ways()) {
    const Shell::Outcome outcome = shell_.Run(
        Interrupted(way, "sleep 0.02; cp other.npy new; touch -r v.npy new; mv new v.npy"));
    EXPECT_EQ(outcome.out, "sum  6.0\n") << way << outcome.err;
  }
}

TEST_F(CliFilesTest, FailsIfAFileIsWrittenTo) {
  shell_.Write("other.npy", Npy(NpyHeader("<i4", {3}), Packed<int32_t>({1 << 30, 1 << 30, 7})));
  for (const std::string& way : Ways()) {
    EXPECT_TRUE(Exits(2, Interrupted(way, "sleep 0.02; cat other.npy >v.npy"),
                      "v.npy: it changed while it was being read"))
        << way;
  }
}

TEST_F(CliFilesTest, VerifiesTheChecksumOfAStoredMemberOnEveryPath) {
  std::string archive = Zip({{"a.npy", Npy(NpyHeader("|u1", {3 << 20}), std::string(3 << 20, 1))}});
  archive[2 << 20] ^= 2;
  shell_.Write("m.npz", archive);
  for (const std::string& way : Ways()) {
    EXPECT_TRUE(Exits(2, "warpfold reduce sum m.npz:a" + way, "CRC")) << way;
    EXPECT_TRUE(Exits(2, "warpfold reduce sum m.npz:a --rows :5" + way, "CRC")) << way;
    EXPECT_TRUE(Exits(2, "warpfold describe m.npz" + way, "CRC")) << way;
    EXPECT_TRUE(Exits(2, "warpfold describe m.npz" + way, "warpfold: m.npz:a: it is a")) << way;
  }
}

TEST_F(CliFilesTest, RefusesAnOutputThatIsAnInputUnderAnyName) {
  shell_.Write("m.npz", Zip({{"a.npy", shell_.Read("a.npy")}}));
  shell_.Write("shard.csv", formats::MakeSafetensorsHeader("w", DType::kU8, {1}).value() + "x");
  shell_.Write("index.json", R"({"weight_map": {"w": "shard.csv"}})");
  const std::string before =
      Output("ln pets.csv hard.csv; ln -s pets.csv soft.csv; cksum *.{csv,np?}");
  for (const char* command :
       {"reduce sum m.npz:a -o m.npz", "reduce sum m.npz:a --where a.npy -o ./a.npy",
        "describe pets.csv -o pets.csv", "describe pets.csv -o hard.csv",
        "describe pets.csv -o soft.csv", "describe - -o pets.csv <pets.csv",
        "compare a.npy soft.csv:kg -o pets.csv", "describe index.json -o shard.csv"}) {
    EXPECT_TRUE(Exits(2, std::string("warpfold ") + command, "would replace the input")) << command;
  }
  EXPECT_EQ(Output("cksum *.{csv,np?}"), before);
}

TEST_F(CliFilesTest, SaysThatAResultDoesNotFitInMemory) {
  shell_.Write("o.npz", "old");
  EXPECT_TRUE(
      Exits(2, "ulimit -d 300000; warpfold reduce topk a.npy --k 30000000 -o o.npz" + Ways()[1],
            "out of memory"));
  EXPECT_EQ(shell_.Read("o.npz"), "old");
}

}  // namespace
}  // namespace warpfold::test
