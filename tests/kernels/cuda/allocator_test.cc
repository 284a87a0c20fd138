// Device memory on GPUs that a test host seldom has: a second one, and one with no memory pools.
// The CUDA runtime here is a fake that records its calls.

#include "kernels/cuda/runtime/allocator.h"

#include <gmock/gmock.h>

#include <string>
#include <vector>

namespace {

struct Runtime {
  bool has_pools = true;
  bool full = false;
  int current = 0;
  uint64_t threshold = 0;          // The size above which the pool shrinks.
  std::vector<std::string> calls;  // Those that take or release something, with the device.
} runtime;

cudaError_t Record(const std::string& call) {
  runtime.calls.push_back(call + " on " + std::to_string(runtime.current));
  return cudaSuccess;
}

template <class Handle>
cudaError_t Take(const std::string& call, Handle* handle) {
  if (runtime.full) return cudaErrorMemoryAllocation;
  *handle = reinterpret_cast<Handle>(&runtime);
  return Record(call);
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming,readability-*-parameter*)
cudaError_t cudaSetDevice(int device) {
  runtime.current = device;
  return cudaSuccess;
}
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int) {
  *value = attribute == cudaDevAttrMemoryPoolsSupported && runtime.has_pools ? 1 : 0;
  return cudaSuccess;
}
cudaError_t cudaMemPoolCreate(cudaMemPool_t* pool, const cudaMemPoolProps*) {
  return runtime.has_pools ? Take("create pool", pool) : cudaErrorNotSupported;
}
cudaError_t cudaMallocFromPoolAsync(void** data, size_t, cudaMemPool_t, cudaStream_t) {
  return Take("take from pool", data);
}
cudaError_t cudaMalloc(void** data, size_t) { return Take("allocate", data); }
cudaError_t cudaMallocHost(void** data, size_t) { return Take("pin", data); }
cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned, int) {
  return Take("create stream", stream);
}
cudaError_t cudaFree(void*) { return Record("free"); }
cudaError_t cudaFreeHost(void*) { return Record("unpin"); }
cudaError_t cudaFreeAsync(void*, cudaStream_t) { return Record("return to pool"); }
cudaError_t cudaMemPoolDestroy(cudaMemPool_t) { return Record("destroy pool"); }
cudaError_t cudaStreamDestroy(cudaStream_t) { return Record("destroy stream"); }
cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t, cudaMemPoolAttr, void* value) {
  runtime.threshold = *static_cast<uint64_t*>(value);
  return cudaSuccess;
}
cudaError_t cudaStreamSynchronize(cudaStream_t) { return cudaSuccess; }
cudaError_t cudaGetLastError() { return cudaSuccess; }
const char* cudaGetErrorString(cudaError_t) { return "no luck"; }
// NOLINTEND(readability-identifier-naming,readability-*-parameter*)

namespace warpfold::cuda {
namespace {

using ::testing::ElementsAre;

// As a thread does that has never selected a device.
template <class Owner>
void ReleaseElsewhere(Owner owner) {
  runtime.current = 0;
  owner.reset();
}

void UseOneBuffer(bool has_pools, bool try_pool) {
  runtime = {.has_pools = has_pools, .current = 3};
  auto allocator = Allocator::Create({.index = 3}, try_pool).value();
  ReleaseElsewhere(allocator->Allocate(8).value());
  ReleaseElsewhere(std::move(allocator));
}

TEST(AllocatorTest, UsesAPoolAndReleasesOnItsOwnDevice) {
  UseOneBuffer(true, true);
  EXPECT_THAT(runtime.calls,
              ElementsAre("create pool on 3", "create stream on 3", "take from pool on 3",
                          "return to pool on 3", "destroy stream on 3", "destroy pool on 3"));
}

TEST(AllocatorTest, KeepsAsMuchSpareHoweverMuchIsInUse) {
  constexpr int64_t kGiB = 1 << 30;
  runtime = {};
  const auto allocator = Allocator::Create({.memory_bytes = 80 * kGiB}, true).value();
  const auto small = allocator->Allocate(8).value();
  EXPECT_EQ(runtime.threshold, 5 * kGiB);
  auto resident = allocator->Allocate(30 * kGiB).value();
  allocator->Allocate(2 * kGiB).value().reset();
  EXPECT_EQ(runtime.threshold, 35 * kGiB);
  resident.reset();
  EXPECT_EQ(runtime.threshold, 5 * kGiB);
}

TEST(AllocatorTest, DoesWithoutAPool) {
  UseOneBuffer(false, true);
  EXPECT_THAT(runtime.calls, ElementsAre("allocate on 3", "free on 3"));
  UseOneBuffer(true, false);
  EXPECT_THAT(runtime.calls, ElementsAre("allocate on 3", "free on 3"));
}

TEST(AllocatorTest, PinnedMemoryIsReleasedOnItsOwnDevice) {
  runtime = {.current = 3};
  ReleaseElsewhere(AllocatePinned(3, 8).value());
  EXPECT_THAT(runtime.calls, ElementsAre("pin on 3", "unpin on 3"));
}

TEST(AllocatorTest, AFullDeviceIsNamed) {
  for (const bool has_pools : {true, false}) {
    runtime = {.has_pools = has_pools};
    const auto allocator = Allocator::Create({}, true).value();
    runtime.full = true;
    EXPECT_EQ(allocator->Allocate(8).status(),
              absl::ResourceExhaustedError("cannot allocate 8 bytes on the GPU: no luck"));
  }
}

}  // namespace
}  // namespace warpfold::cuda
