// Fuzzes the reader of torch.save archives. An input is the pickle, in an archive whose storages
// are fixed. Each tensor must give the elements that its view describes, or INVALID_ARGUMENT; and
// so must each weight, once it is dequantized.

#include <sys/mman.h>
#include <unistd.h>

#include <numeric>

#include "client/formats/array_file.h"
#include "client/formats/io/source.h"
#include "tests/client/checkpoint_files.h"
#include "tests/fuzz/target.h"

namespace warpfold::fuzz {
namespace {

using formats::ArrayFile;
using formats::StoredArray;

// Every storage holds these bytes.
std::string Storage() {
  std::string bytes(96, 0);
  std::iota(bytes.begin(), bytes.end(), 100);
  return bytes;
}

bool Accepted(const absl::Status& status) {
  Require(status.ok() || (absl::IsInvalidArgument(status) && formats::IsLabelled(status)),
          "an error is INVALID_ARGUMENT and names the file");
  return status.ok();
}

// Follows the strides, with code that the reader does not share.
std::string Gather(const StoredArray& array, int64_t count) {
  const auto size = static_cast<int64_t>(SizeOf(*array.dtype));
  const std::string storage = Storage();
  std::string elements;
  for (int64_t i = 0; i < count; ++i) {
    int64_t place = array.strides.empty() ? i : 0;
    int64_t rest = i;
    for (size_t axis = array.strides.size(); axis-- > 0; rest /= array.shape[axis])
      place += rest % array.shape[axis] * array.strides[axis];
    Require(array.offset + (place + 1) * size <= std::ssize(storage), "a view lies in its storage");
    elements += storage.substr(array.offset + place * size, size);
  }
  return elements;
}

void Check(const ArrayFile& file, const StoredArray& array) {
  constexpr int64_t kMostBytes = 1 << 14;
  const absl::StatusOr<std::unique_ptr<Source>> source = file.Read(array);
  if (!Accepted(source.status())) return;
  const absl::StatusOr<int64_t> size = ByteSize(*array.dtype, array.shape);
  Require(size.ok(), "an array has a size");
  if (*size > kMostBytes) return;
  std::string elements(*size + 1, 0);
  const absl::StatusOr<size_t> count =
      formats::ReadFully(**source, std::as_writable_bytes(std::span(elements)));
  Require(count.ok() && std::cmp_equal(*count, *size), "the elements fill the shape");
  elements.pop_back();
  if (array.factors || array.encoding != formats::Encoding::kPlain) return;
  Require(elements == Gather(array, *size / static_cast<int64_t>(SizeOf(*array.dtype))),
          "the elements are those of the view");
}

}  // namespace

bool Try(std::string_view input) {
  constexpr size_t kMostArrays = 32;
  std::vector<test::ZipEntry> members = test::TorchMembers("", {Storage(), Storage(), Storage()});
  members[0].content = input;
  const std::string archive = test::Zip(members);
  const formats::Descriptor file(memfd_create("archive", 0));
  Require(write(file.get(), archive.data(), archive.size()) == std::ssize(archive),
          "the input can be written");
  const absl::StatusOr<ArrayFile> opened =
      ArrayFile::Open("/proc/self/fd/" + std::to_string(file.get()), {.dequantize = true});
  if (!Accepted(opened.status())) return false;
  for (const StoredArray& array :
       opened->arrays().first(std::min(opened->arrays().size(), kMostArrays)))
    Check(*opened, array);
  return true;
}

std::vector<std::string> Seeds() {
  using test::PickledDict;
  using test::PickledTensor;
  const std::string plain = PickledTensor({.shape = {2, 3}, .strides = {3, 1}});
  const std::vector<std::string> values = {
      test::TrainingValue(),
      PickledTensor({.type = "HalfStorage", .offset = 1, .shape = {2, 3, 2}, .strides = {1, 0, 4}}),
      PickledTensor({.type = "float4_e2m1fn_x2", .shape = {3, 2}, .strides = {1, 3}}),
      "ctorch._tensor\n_rebuild_from_type_v2\n(ctorch._utils\n_rebuild_tensor_"
      "v2\nctorch\nTensor\n" +
          plain.substr(plain.find('('), plain.size() - plain.find('(') - 1) + "}tR",
      // Protocol 4, a list that holds itself, and an object that holds a tensor.
      "]\x94(h" + std::string(1, '\0') + "\x8c\x01m\x8c\x01\x43\x93)\x81" +
          PickledDict({{"w", plain}}) + "b\x8f(K\x01\x90" + "e",
      PickledDict(
          {{"weight", PickledTensor({.type = "CharStorage", .shape = {3, 6}, .strides = {6, 1}})},
           {"weight_scale", plain},
           {"weight_zero_point",
            PickledTensor({.type = "CharStorage", .shape = {2, 3}, .strides = {3, 1}})}}),
      PickledDict({{"weight_packed",
                    PickledTensor({.type = "ByteStorage", .shape = {2, 16}, .strides = {16, 1}})},
                   {"weight_scale",
                    PickledTensor({.type = "float8_e4m3fn", .shape = {2, 2}, .strides = {2, 1}})},
                   {"weight_global_scale", PickledTensor({})}}),
      PickledDict(
          {{"w_blocks",
            PickledTensor({.type = "ByteStorage", .shape = {2, 2, 16}, .strides = {32, 16, 1}})},
           {"w_scales",
            PickledTensor({.type = "ByteStorage", .shape = {2, 2}, .strides = {2, 1}})}})};
  std::vector<std::string> seeds;
  seeds.reserve(values.size());
  for (const std::string& value : values) seeds.push_back("\x80\x02" + value + ".");
  return seeds;
}

}  // namespace warpfold::fuzz
