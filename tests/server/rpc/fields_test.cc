// What is found in a message that is not parsed, against what Protobuf parses.

#include "server/rpc/fields.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "server/rpc/raw_message.h"
#include "server/rpc/wire.h"
#include "tests/server/rpc/service_fixture.h"

namespace warpfold::test {
namespace {

// In slices of `size` bytes.
grpc::ByteBuffer Cut(const std::string& bytes, size_t size) {
  std::vector<grpc::Slice> slices;
  for (size_t at = 0; at < bytes.size(); at += size) slices.emplace_back(bytes.substr(at, size));
  return {slices.data(), slices.size()};
}

std::string Text(engine::Payload payload) {
  std::string text(payload.size(), '\0');
  payload.CopyTo(text.data());
  return text;
}

// The bytes, each of their beginnings, and each with one bit flipped.
std::vector<std::string> Damaged(const std::string& bytes) {
  std::vector<std::string> all = {bytes, bytes + bytes};
  for (size_t i = 0; i < bytes.size(); ++i) {
    all.push_back(bytes.substr(0, i));
    for (int bit = 0; bit < 8; ++bit) {
      all.emplace_back(bytes)[i] = static_cast<char>(bytes[i] ^ (1 << bit));
    }
  }
  return all;
}

TEST(RawMessageTest, ReadsEveryRangeHoweverItWasCut) {
  const std::string bytes = "the quick brown fox jumps over it";
  for (const size_t slice : {1, 5, 32, 33}) {
    rpc::RawMessage message(Cut(bytes, slice));
    ASSERT_EQ(message.payload().size(), bytes.size());
    for (int start = 0; start <= std::ssize(bytes); ++start) {
      for (int size = 0; start + size <= std::ssize(bytes); ++size) {
        ASSERT_EQ(Text(message.payload().Part(start, size)), bytes.substr(start, size)) << slice;
      }
    }
  }
  EXPECT_TRUE(rpc::RawMessage(grpc::ByteBuffer()).payload().empty());
}

TEST(FieldsTest, AChunkThatIsFoundIsTheOneThatParses) {
  auto whole =
      Parse<v1::ReduceStreamRequest>("chunk { b: 'bb' keys: 'k' offsets: 'oooo' where: 'www' }");
  whole.mutable_chunk()->set_a(std::string(130, 'a'));
  const std::string bytes = whole.SerializeAsString();
  EXPECT_TRUE(rpc::FindChunk(rpc::RawMessage(Cut(bytes, 3)).payload()));

  for (const std::string& damaged : Damaged(bytes)) {
    rpc::RawMessage raw(Cut(damaged, 3));
    const std::optional<engine::ChunkMessage> found = rpc::FindChunk(raw.payload());
    if (!found) continue;
    v1::ReduceStreamRequest parsed;
    ASSERT_TRUE(parsed.ParseFromString(damaged) && parsed.has_chunk());
    const v1::Chunk& chunk = parsed.chunk();
    EXPECT_EQ((std::vector{Text(found->a), Text(found->b), Text(found->keys), Text(found->offsets),
                           Text(found->filter)}),
              (std::vector{chunk.a(), chunk.b(), chunk.keys(), chunk.offsets(), chunk.where()}));
  }
}

TEST(FieldsTest, ARepeatDiffersFromTheRequestBeforeItOnlyInItsData) {
  v1::ReduceBatchRequest batch;
  for (const char* data : {"abcd", "efgh", "ijkl", "mn", "op"}) {
    *batch.add_requests() =
        Request("operations: OPERATION_VAR options { ddof: 1 } a { dtype: DATA_TYPE_U8 data: '" +
                std::string(data) + "' }");
  }
  const std::string bytes = batch.SerializeAsString();
  rpc::RawMessage whole(Cut(bytes, 7));
  std::vector<std::string> repeats;
  for (const rpc::BatchEntry& entry : rpc::FindRepeats(whole.payload(), 5)) {
    repeats.push_back(entry.new_data ? Text(*entry.new_data) : "");
  }
  EXPECT_EQ(repeats, (std::vector<std::string>{"", "efgh", "ijkl", "", "op"}));
  EXPECT_TRUE(rpc::FindRepeats(whole.payload(), 4).empty());

  for (const std::string& damaged : Damaged(bytes)) {
    rpc::RawMessage raw(Cut(damaged, 7));
    const std::vector<rpc::BatchEntry> entries = rpc::FindRepeats(raw.payload(), 100);
    v1::ReduceBatchRequest found;
    bool valid = !entries.empty();
    for (const rpc::BatchEntry& entry : entries) {
      const int last = found.requests_size() - 1;
      v1::ReduceRequest& request = *found.add_requests();
      if (entry.new_data) {
        request = found.requests(last);
        request.mutable_a()->set_data(Text(*entry.new_data));
      } else {
        valid &= request.ParseFromString(Text(entry.request));
      }
    }
    if (!valid) continue;
    ASSERT_TRUE(batch.ParseFromString(damaged));
    EXPECT_EQ(found.SerializeAsString(), batch.SerializeAsString());
  }
}

TEST(WireTest, NoFieldHidesTheRequestsOfABatchFromItsLimit) {
  const std::string request("\x0a\0", 2);
  // Field 9 as each wire type. The values look like the tags of requests.
  for (const std::string field :
       {"\x48\x8a\x0a", "\x49\n\n\n\n\n\n\n\n", "\x4a\x02\n\n", "\x4b\x48\n\x4c", "\x4d\n\n\n\n"}) {
    const std::string bytes = absl::StrCat(request, field, request, request);
    EXPECT_EQ(rpc::CountRequests(Cut(bytes, 3), 2).status().message(),
              "the batch has 3 requests; the limit is 2 (--max-batch-requests)");
    EXPECT_EQ(rpc::CountRequests(Cut(bytes, 3), 3).value(), 3);
  }
}

}  // namespace
}  // namespace warpfold::test
