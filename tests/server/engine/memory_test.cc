// The default sizes of the memory for requests and for the store.

#include "server/engine/memory.h"
#include "kernels/backend/memory_budget.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <string>

namespace warpfold::engine {
namespace {

TEST(MemoryTest, HostMemoryRespectsTheTightestCgroup) {
  namespace fs = std::filesystem;
  const fs::path root = ::testing::TempDir() + "warpfold-cgroups-" + std::to_string(getpid());
  const auto write = [&](const char* path, const char* text) {
    fs::create_directories((root / path).parent_path());
    std::ofstream(root / path) << text;
  };
  const int64_t physical = HostMemoryBytes(root);
  write("proc/self/cgroup", "0::/pod/server\n");
  write("sys/fs/cgroup/pod/server/memory.max", "max\n");
  EXPECT_EQ(HostMemoryBytes(root), physical);
  write("sys/fs/cgroup/pod/memory.max", "5000\n");
  EXPECT_EQ(HostMemoryBytes(root), 5000);
  write("sys/fs/cgroup/pod/server/memory.max", "4000\n");
  EXPECT_EQ(HostMemoryBytes(root), 4000);

  write("proc/self/cgroup", "5:cpu:/other\n4:memory:/outside/the/container\n");
  write("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
  EXPECT_EQ(HostMemoryBytes(root), physical);
  write("sys/fs/cgroup/memory/memory.limit_in_bytes", "3000\n");
  EXPECT_EQ(HostMemoryBytes(root), 3000);
  fs::remove_all(root);
}

TEST(MemoryTest, LargeRequestsLeaveTheReserveToSmallOnes) {
  core::MemoryBudget budget(1000, "--flag", 100);
  core::MemoryBudget::Lease large(budget);
  core::MemoryBudget share(&budget);
  core::MemoryBudget::Lease first(share);
  core::MemoryBudget::Lease second(share);
  ASSERT_TRUE(large.Resize(900).ok());
  EXPECT_TRUE(first.Resize(60).ok());
  const absl::Status refusal = second.Resize(41);  // With the first, it is no longer small.
  EXPECT_TRUE(absl::IsUnavailable(refusal));
  EXPECT_EQ(budget.Missing(refusal), 101);
  EXPECT_EQ(share.used(), 60);
  EXPECT_TRUE(absl::IsUnavailable(core::MemoryBudget::Lease(budget).Resize(41)));
  EXPECT_TRUE(large.Resize(940).ok()) << "it could not fit otherwise";
  EXPECT_EQ(budget.Missing(large.Resize(1001)), 0);
}

TEST(MemoryTest, RequestsAndTheStoreShareMostOfAGpuOrHalfOfTheHost) {
  const core::BackendInfo gpu = {.memory_bytes = 1000};
  EXPECT_EQ(DivideMemory(gpu, {}), (MemoryShares{400, 400}));
  EXPECT_EQ(DivideMemory(gpu, {.requests = 100}), (MemoryShares{100, 700}));
  EXPECT_EQ(DivideMemory(gpu, {.store = 900}), (MemoryShares{80, 900}));
  EXPECT_EQ(DivideMemory(gpu, {1, 2}), (MemoryShares{1, 2}));
  EXPECT_EQ(DivideMemory({}, {}).store, HostMemoryBytes() / 4);
}

}  // namespace
}  // namespace warpfold::engine
