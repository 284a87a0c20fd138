// Copies of the tests' arrays in the places that a back end reads.

#ifndef WARPFOLD_TESTS_KERNELS_CONFORMANCE_PLACEMENT_H_
#define WARPFOLD_TESTS_KERNELS_CONFORMANCE_PLACEMENT_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "kernels/backend/backend.h"
#include "tests/kernels/oracle/arrangement.h"
#include "tests/kernels/oracle/generators.h"

namespace warpfold::test {

enum class Memory : uint8_t { kHost, kDevice, kReader };
inline constexpr std::array kMemories = {Memory::kHost, Memory::kDevice, Memory::kReader};

// Where each array of a request lies.
struct Memories {
  // NOLINTNEXTLINE(google-explicit-constructor)
  constexpr Memories(Memory all = Memory::kHost) : Memories(all, all, all, all) {}
  constexpr Memories(Memory of_a, Memory of_b, Memory of_keys, Memory of_filter)
      : a(of_a), b(of_b), keys(of_keys), filter(of_filter) {}

  std::string Describe() const;

  Memory a;
  Memory b;
  Memory keys;
  Memory filter;
};

// It ends where its allocation does, so that a sanitizer sees any read beyond it. Behind a reader,
// such a read fails the test.
class PlacedArray final : private core::Reader {
 public:
  // The offset is in bytes from an aligned address.
  PlacedArray(core::Backend& backend, const Array& array, Memory memory, int offset = 0);
  PlacedArray(const PlacedArray&) = delete;
  PlacedArray& operator=(const PlacedArray&) = delete;

  core::Data At(int64_t index) const { return start_ + index * element_bytes_; }

 private:
  void Read(int64_t offset, std::span<std::byte> to) override;

  int64_t element_bytes_;
  int64_t offset_;
  std::vector<std::byte> host_;
  std::unique_ptr<core::Buffer> device_;
  core::Data start_;
};

// Where a sample's arrays lie. The offsets are as for PlacedArray.
struct Placement {
  Memory memory = Memory::kHost;
  int a_offset = 0;
  int b_offset = 0;
};
inline constexpr Placement kOnDevice = {.memory = Memory::kDevice};

// A sample with no filter, at chosen alignments.
class PlacedSample {
 public:
  PlacedSample(core::Backend& backend, const Sample& sample, const Placement& placement = {});

  // The task for elements [begin, end), with the first of the sample at `origin`.
  core::BatchItem Task(core::State& state, int64_t begin, int64_t end, int64_t origin = 0) const;

  core::Data a() const { return a_->At(0); }
  const std::string& label() const { return label_; }

 private:
  std::string label_;
  std::unique_ptr<PlacedArray> a_;
  std::unique_ptr<PlacedArray> b_;
};

// What elements [begin, end) of an input need of each array, at any legal alignment.
class PlacedInput {
 public:
  PlacedInput(core::Backend& backend, const Arrangement& input, const Sample& sample, int64_t begin,
              int64_t end, const Memories& memories, Random& random);

  // For any of those elements.
  core::Chunk Chunk(int64_t begin, int64_t end) const;
  core::BatchItem Task(core::State& state, int64_t begin, int64_t end) const;

 private:
  struct Part {
    core::Data core::Chunk::* data;
    int64_t columns;
    int64_t first_row;
    std::unique_ptr<PlacedArray> array;
  };

  std::vector<Part> parts_;
};

}  // namespace warpfold::test

#endif  // WARPFOLD_TESTS_KERNELS_CONFORMANCE_PLACEMENT_H_
