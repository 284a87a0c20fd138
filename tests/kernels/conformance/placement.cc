#include "tests/kernels/conformance/placement.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <variant>

#include "absl/strings/str_format.h"

namespace warpfold::test {
namespace {

const char* Name(Memory memory) {
  constexpr std::array kNames = {"on the host", "on the device", "behind a reader"};
  return kNames.at(static_cast<size_t>(memory));
}

}  // namespace

std::string Memories::Describe() const {
  if (a == b && a == keys && a == filter) return Name(a);
  return absl::StrFormat("a %s, b %s, keys %s, filter %s", Name(a), Name(b), Name(keys),
                         Name(filter));
}

PlacedArray::PlacedArray(core::Backend& backend, const Array& array, Memory memory, int offset)
    : element_bytes_(core::Info(array.dtype).bytes),
      offset_(offset),
      // The bytes before the array are NaN in every float type.
      host_(offset + std::ssize(array.patterns) * element_bytes_, std::byte{0xff}),
      start_(host_.data() + offset) {
  array.Store(host_.data() + offset);
  if (memory == Memory::kReader) start_ = core::Data::From(*this, offset);
  if (memory == Memory::kDevice) {
    device_ = backend.Upload(host_).value();
    start_ = core::Data::OnDevice(device_->data() + offset);
  }
}

void PlacedArray::Read(int64_t offset, std::span<std::byte> to) {
  ASSERT_TRUE(offset >= offset_ && offset + std::ssize(to) <= std::ssize(host_))
      << "A read of " << to.size() << " bytes at " << offset - offset_ << " leaves an array of "
      << std::ssize(host_) - offset_;
  std::copy_n(host_.begin() + offset, to.size(), to.begin());
}

PlacedSample::PlacedSample(core::Backend& backend, const Sample& sample, const Placement& placement)
    : label_(absl::StrFormat("%s; %d elements %s at +%d and +%d", sample.recipe, sample.size(),
                             Name(placement.memory), placement.a_offset, placement.b_offset)),
      a_(std::make_unique<PlacedArray>(backend, sample.a, placement.memory, placement.a_offset)) {
  if (sample.b) {
    b_ = std::make_unique<PlacedArray>(backend, *sample.b, placement.memory, placement.b_offset);
  }
}

core::BatchItem PlacedSample::Task(core::State& state, int64_t begin, int64_t end,
                                   int64_t origin) const {
  return {.state = &state,
          .a = a_->At(begin),
          .b = b_ ? b_->At(begin) : core::Data(),
          .count = end - begin,
          .origin = origin + begin};
}

PlacedInput::PlacedInput(core::Backend& backend, const Arrangement& input, const Sample& sample,
                         int64_t begin, int64_t end, const Memories& memories, Random& random) {
  const auto place = [&](core::Data core::Chunk::* data, Memory memory, DType dtype,
                         const auto& values, int64_t columns) {
    columns = std::max<int64_t>(columns, 1);
    const int64_t first = begin / columns;
    const int64_t last = begin < end ? (end - 1) / columns + 1 : first;
    const Array rows{dtype, {values.begin() + first, values.begin() + last}};
    const int unit = memory == Memory::kDevice ? core::Info(dtype).bytes : 1;
    const int offset = unit * static_cast<int>(std::max<int64_t>(Between(random, -3, 3), 0));
    parts_.push_back(
        {data, columns, first, std::make_unique<PlacedArray>(backend, rows, memory, offset)});
  };
  place(&core::Chunk::a, memories.a, sample.a.dtype, sample.a.patterns, 1);
  if (sample.b) place(&core::Chunk::b, memories.b, sample.b->dtype, sample.b->patterns, 1);
  if (const core::ByKeys* by = input.by_keys()) {
    place(&core::Chunk::keys, memories.keys, by->dtype, input.keys,
          Elements(input.shape, by->rank));
  }
  if (const auto& filter = sample.filter) {
    place(&core::Chunk::filter, memories.filter, filter->where.dtype, filter->patterns,
          filter->where.columns);
  }
}

core::Chunk PlacedInput::Chunk(int64_t begin, int64_t end) const {
  core::Chunk chunk{.count = end - begin};
  for (const Part& part : parts_) {
    chunk.*part.data = part.array->At(begin / part.columns - part.first_row);
  }
  return chunk;
}

core::BatchItem PlacedInput::Task(core::State& state, int64_t begin, int64_t end) const {
  const core::Chunk chunk = Chunk(begin, end);
  return {.state = &state,
          .a = chunk.a,
          .b = chunk.b,
          .count = chunk.count,
          .origin = begin,
          .filter = chunk.filter};
}

}  // namespace warpfold::test
