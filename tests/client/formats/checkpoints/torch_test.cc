// Archives of torch.save.

#include <numeric>
#include <random>

#include "client/formats/checkpoints/torch_tensors.h"
#include "tests/client/formats/checkpoints/checkpoint_fixture.h"

namespace warpfold::test {
namespace {

using formats::ArrayFile;

class TorchTest : public CheckpointTest {
 protected:
  // Its one storage holds the floats from 0 to 999.
  absl::StatusOr<ArrayFile> OpenValue(const std::string& value) {
    std::vector<float> storage(1000);
    std::iota(storage.begin(), storage.end(), 0.0F);
    return Open(Zip(TorchMembers(value, {Packed(storage)})));
  }

  // Why the only array of that value is not read.
  absl::Status FaultOf(const std::string& value) {
    return OpenValue(value).value().arrays()[0].dtype.status();
  }
};

TEST_F(TorchTest, ReadsWhatPyTorchWrote) {
  const ArrayFile file = Open(TrainingCheckpoint()).value();
  EXPECT_EQ(NamesIn(file),
            (Names{"model.w", "model.t", "model.column", "optimizer.state.0.step", "f8.0"}));
  EXPECT_EQ(Names(file.others().begin(), file.others().end()),
            (Names{"args (argparse.Namespace)", "optimizer.groups", "epoch"}));
  EXPECT_EQ(NumbersOf(file, "model.w"), (Numbers{0, 1, 2, 3, 4, 5}));
  EXPECT_EQ(NumbersOf(file, "model.t"), (Numbers{0, 3, 1, 4, 2, 5}));
  EXPECT_EQ(NumbersOf(file, "model.column"), (Numbers{1, 4}));
  EXPECT_EQ(NumbersOf(file, "optimizer.state.0.step"), Numbers{7});
  EXPECT_EQ(NumbersOf(file, "f8.0"), (Numbers{1, -2}));
  EXPECT_EQ(Located(file, "model.w"), Packed<float>({0, 1, 2, 3, 4, 5}));
  EXPECT_EQ(Located(file, "model.t"), "nowhere");
}

TEST_F(TorchTest, AViewGivesTheElementsThatItsStridesName) {
  std::mt19937 random(1);
  for (int round = 0; round < 100; ++round) {
    TorchView view = {.offset = static_cast<int64_t>(random() % 100)};
    Numbers expected = {static_cast<double>(view.offset)};
    for (size_t axes = random() % 5; axes > 0; --axes) {
      view.shape.push_back(static_cast<int64_t>(random() % 6));
      view.strides.push_back(
          static_cast<int64_t>(random() % 2 == 0 ? random() % 3 : random() % 40));
      Numbers longer;
      for (const double start : expected) {
        for (int64_t i = 0; i < view.shape.back(); ++i)
          longer.push_back(start + static_cast<double>(i * view.strides.back()));
      }
      expected = longer;
    }
    EXPECT_EQ(NumbersOf(OpenValue(PickledTensor(view)).value(), ""), expected) << round;
  }
}

TEST_F(TorchTest, ReadsPairsOfF4OtherByteOrdersAndCompressedArchives) {
  const std::string f4 =
      PickledTensor({.type = "float4_e2m1fn_x2", .shape = {2, 2}, .strides = {1, 2}});
  const ArrayFile packed = Open(Zip(TorchMembers(f4, {"\x10\x32\x54\xf6"}))).value();
  EXPECT_EQ(packed.arrays()[0].shape, (Shape{2, 4}));
  EXPECT_EQ(NumbersOf(packed, ""), (Numbers{0, 0.5, 2, 3, 1, 1.5, 4, -6}));

  std::vector<ZipEntry> members =
      TorchMembers(PickledTensor({.offset = 1, .shape = {2}, .strides = {1}}),
                   {Swapped(Packed<float>({1, 2, 3}), 4)});
  members.push_back({"model/byteorder", "big"});
  EXPECT_EQ(NumbersOf(Open(Zip(members, true)).value(), ""), (Numbers{2, 3}));
  for (ZipEntry& member : members) member.method = kDeflated;
  EXPECT_EQ(NumbersOf(Open(Zip(members)).value(), ""), (Numbers{2, 3}));
}

TEST_F(TorchTest, ListsObjectsAndRunsNothing) {
  const std::string mark = folder_.path() / "ran";
  const std::string call = "cposix\nsystem\n" + PickledText("touch " + mark) + "\x85R";
  const std::string module = "cnet\nNet\n)\x81" + PickledDict({{"w", PickledTensor({})}}) + "b";
  const ArrayFile file = OpenValue(PickledDict({{"call", call}, {"net", module}})).value();
  EXPECT_FALSE(std::filesystem::exists(mark));
  EXPECT_EQ(file.others()[0], "call (posix.system)");
  EXPECT_TRUE(Says(ReadNamed(file, "net").status(), "an object of net.Net, which is not read"));
  EXPECT_TRUE(Says(FaultOf("cnumpy._core.multiarray\n_reconstruct\n)R"), "NumPy array"));
  EXPECT_TRUE(Says(FaultOf("ctorch._utils\n_rebuild_meta_tensor_no_storage\n)R"), "meta tensor"));
  EXPECT_TRUE(Says(FaultOf(PickledTensor({.type = "ComplexFloatStorage"})), "complex"));
  std::string negated = PickledTensor({});
  negated.insert(negated.size() - 2, PickledDict({{"neg", "\x88"}}));
  EXPECT_TRUE(Says(FaultOf(negated), "negated"));
}

TEST_F(TorchTest, FindsTheTensorsAmongAttributesAndKeys) {
  const std::string tensor = PickledTensor({});
  const std::string extra = PickledDict({{"extra", PickledTensor({.offset = 7})}});
  const std::string ordered = "ccollections\nOrderedDict\n)R";
  const std::string parameter =
      "ctorch._utils\n_rebuild_parameter_with_state\n(" + tensor + "\x88}" + extra + "tR";
  std::string typed = "ctorch._tensor\n_rebuild_from_type_v2\n(" + tensor;
  typed.insert(typed.find("(("), "ctorch\nTensor\n");
  typed.replace(typed.size() - 1, 1, extra + "tR");
  const ArrayFile file =
      OpenValue(PickledDict({{"p", parameter},
                             {"t", typed},
                             {"o", ordered + extra + "b"},
                             {"k", "}" + PickledTensor({.offset = 7}) + tensor + "s"}}))
          .value();
  EXPECT_EQ(NamesIn(file),
            (Names{"p", "p.extra", "t", "t.extra", "o.extra", "k.#0 (key)", "k.#0"}));
  for (const char* name : {"p.extra", "t.extra", "o.extra", "k.#0 (key)"})
    EXPECT_EQ(NumbersOf(file, name), Numbers{7}) << name;
  // Its state is itself.
  EXPECT_TRUE(Says(OpenValue(ordered + "N" + tensor + "s2b").status(), "in no dictionary"));
}

TEST_F(TorchTest, TheRepeatsOfAllViewsHaveOneLimit) {
  const std::string view =
      PickledTensor({.shape = {formats::kMaxRepeatedElements}, .strides = {0}});
  EXPECT_TRUE(FaultOf(view).ok());
  EXPECT_TRUE(Says(OpenValue(view + "2\x86").status(), "2147483648 elements, over the limit"));
}

TEST_F(TorchTest, AViewMustLieInItsStorage) {
  EXPECT_TRUE(FaultOf(PickledTensor({.offset = 999})).ok());
  EXPECT_TRUE(Says(FaultOf(PickledTensor({.offset = 1000})),
                   "has 4000 bytes, but its shape and type need 4004"));
  EXPECT_TRUE(
      Says(FaultOf(PickledTensor({.shape = {3}, .strides = {INT64_MAX}})), "its storage has"));
  EXPECT_TRUE(Says(FaultOf(PickledTensor({.offset = INT64_MAX})), "its storage has"));
  EXPECT_TRUE(Says(FaultOf(PickledTensor({.shape = {2}, .strides = {-1}})), "damaged"));
  EXPECT_TRUE(Says(FaultOf(PickledTensor({.storage = "9"})), "lacks 'data/9'"));
  EXPECT_TRUE(Says(FaultOf(PickledTensor({.shape = {int64_t{1} << 40}, .strides = {0}})), "limit"));
}

TEST_F(TorchTest, RefusesAPickleThatIsDamagedOrPastALimit) {
  const std::string tensor = PickledTensor({});
  EXPECT_TRUE(Says(OpenValue("X\xff\xff\xff\x7f").status(), "ends too soon"));
  EXPECT_TRUE(Says(OpenValue("N(R").status(), "a value is missing"));
  EXPECT_TRUE(Says(OpenValue("I1\n").status(), "not of protocol 2 to 5"));
  EXPECT_TRUE(
      Says(OpenValue(PickledDict({{"a.b", tensor}, {"a", PickledDict({{"b", tensor}})}})).status(),
           "two tensors whose path is 'a.b'"));
  EXPECT_TRUE(OpenValue(tensor + std::string(formats::kMaxPickleDepth, '\x85')).ok());
  EXPECT_TRUE(Says(OpenValue(tensor + std::string(100'000, '\x85')).status(),
                   "deeper than the limit of 64"));
  EXPECT_TRUE(
      Says(formats::ParsePickle("N" + std::string(formats::kMaxPickleInstructions, '2')).status(),
           "instructions"));
  // Each level holds the one below twice, which makes 2^60 paths.
  std::string doubling = "N";
  for (int level = 0; level < 60; ++level) doubling += "2\x86";
  EXPECT_TRUE(Says(OpenValue(doubling).status(), "more values than the limit"));
  EXPECT_EQ(NamesIn(OpenValue("]2" + std::string("a") + tensor + "a").value()),
            Names{"1"});  // It holds itself.
}

}  // namespace
}  // namespace warpfold::test
