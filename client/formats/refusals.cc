#include "client/formats/refusals.h"

#include <array>
#include <utility>

#include "absl/strings/match.h"
#include "client/formats/catalog.h"
#include "client/src/status.h"

namespace warpfold::formats {
namespace {

using internal::Invalid;
using namespace std::string_view_literals;  // NOLINT(google-build-using-namespace)

struct Known {
  std::string_view mark;
  std::string_view what;
};

constexpr std::string_view kGguf =
    "a GGUF file, which is not supported; use the .safetensors that it was made from, or convert "
    "it";
constexpr std::string_view kPickle = "a Python pickle, which is not supported";

// Numbers do not start with these by chance.
constexpr auto kLongSignatures = std::to_array<Known>({
    {"GGUF\1\0\0\0"sv, kGguf},
    {"GGUF\2\0\0\0"sv, kGguf},
    {"GGUF\3\0\0\0"sv, kGguf},
    {"GGUF\0\0\0\3"sv, kGguf},
    {"\x89HDF\r\n", "an HDF5 file, which is not supported"},
    {"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46",
     "a pickle in the format of PyTorch before 1.6; load it and save it again with torch.save"},
    {"version https://", "a Git LFS pointer; fetch the data with 'git lfs pull'"},
});

constexpr auto kShortSignatures = std::to_array<Known>({
    {"\x80\x02", kPickle},
    {"\x80\x03", kPickle},
    {"\x80\x04", kPickle},
    {"\x80\x05", kPickle},
    {"\xfd\x37zXZ", "compressed with xz; unpack it, or pipe it through xzcat"},
    {"FEA1\0"sv, "a Feather file of version 1; save it as version 2"},
    {"\xd0\xcf\x11\xe0", "an Office document; save the sheet as CSV"},
});

// Formats whose first bytes vary.
constexpr auto kExtensions = std::to_array<Known>({
    {".gguf", "GGUF"},
    {".ggml", "GGML"},
    {".onnx", "ONNX"},
    {".tflite", "TensorFlow Lite"},
    {".pb", "TensorFlow or Protocol Buffers"},
    {".msgpack", "Flax or MessagePack"},
    {".mlmodel", "Core ML"},
    {".nemo", "NeMo"},
    {".engine", "TensorRT"},
    {".pte", "ExecuTorch"},
});

// By the end of a member's name.
constexpr auto kArchives = std::to_array<Known>({
    {"/constants.pkl", "a TorchScript archive; save the model's state_dict() with torch.save"},
    {"/archive_format", "a program from torch.export; save its state_dict with torch.save"},
    {"model.weights.h5", "a Keras model, which is not supported"},
    {"xl/workbook.xml", "an Excel workbook; save the sheet as CSV"},
});

absl::Status RefuseBy(std::span<const Known> signatures, std::string_view probe) {
  for (const auto& [signature, what] : signatures) {
    if (probe.starts_with(signature)) return Invalid("it is {}", what);
  }
  return absl::OkStatus();
}

bool HasExtension(const std::string& path, std::string_view extension) {
  return absl::EndsWithIgnoreCase(path, std::string(extension));
}

}  // namespace

absl::Status RefuseEvenAsRaw(std::string_view probe) { return RefuseBy(kLongSignatures, probe); }

absl::Status RefuseUnlessText(const std::string& path, std::string_view probe) {
  if (probe.empty()) return Invalid("it is empty");
  WARPFOLD_RETURN_IF_ERROR(RefuseBy(kLongSignatures, probe));
  WARPFOLD_RETURN_IF_ERROR(RefuseBy(kShortSignatures, probe));
  for (const auto& [extension, format] : kExtensions) {
    if (HasExtension(path, extension))
      return Invalid("its name says that it is a file of {}, which is not supported", format);
  }
  for (const std::string_view extension : {".npy", ".safetensors", ".npz", ".pt", ".pth", ".ckpt",
                                           ".index.json", ".parquet", ".arrow", ".feather"}) {
    if (!HasExtension(path, extension)) continue;
    if (probe.size() < kProbeBytes) {
      return Invalid("it is truncated: it has {} bytes", probe.size());
    }
    return Invalid("it does not start like a {} file", extension);
  }
  return absl::OkStatus();
}

absl::Status RefuseArchive(std::span<const ZipMember> members) {
  for (const ZipMember& member : members) {
    for (const auto& [end, what] : kArchives) {
      if (member.name.ends_with(end)) return Invalid("it is {}", what);
    }
  }
  return absl::OkStatus();
}

}  // namespace warpfold::formats
