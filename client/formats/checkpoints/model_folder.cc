#include "client/formats/checkpoints/model_folder.h"

#include <algorithm>
#include <filesystem>
#include <set>
#include <system_error>
#include <tuple>

#include "client/formats/catalog.h"
#include "client/formats/io/file.h"
#include "client/src/status.h"
#include "kernels/types/names.h"
#include "nlohmann/json.hpp"

namespace warpfold::formats {

namespace fs = std::filesystem;
using internal::Invalid;

absl::StatusOr<std::string> FindWeights(const std::string& path) {
  std::error_code error;
  if (IsStandardInput(path) || !fs::is_directory(path, error)) return path;
  std::set<std::string> names;
  for (fs::directory_iterator entry(path, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    if (std::string name = entry->path().filename(); !name.starts_with('.'))
      names.insert(std::move(name));
  }
  if (error) return Invalid("cannot list the folder: {}", error.message());
  // In the order in which Transformers looks for them.
  for (const char* name : {"model.safetensors", "model.safetensors.index.json", "pytorch_model.bin",
                           "pytorch_model.bin.index.json"}) {
    if (names.contains(name)) return fs::path(path) / name;
  }
  const std::initializer_list<std::vector<std::string_view>> kinds = {
      {".safetensors.index.json"},
      {".safetensors"},
      {".index.json"},
      {".pt", ".pth", ".bin", ".ckpt"},
      {".gguf"}};
  for (const std::vector<std::string_view>& ends : kinds) {
    std::vector<std::string_view> found;
    for (const std::string& name : names) {
      if (std::ranges::any_of(ends, [&](std::string_view end) { return name.ends_with(end); }))
        found.push_back(name);
    }
    if (found.empty()) continue;
    constexpr size_t kNamesListed = 8;
    if (found.size() > 1) {
      return Invalid("it is a folder with several checkpoints and no index, so name one of {}",
                     core::ListNames(found, kNamesListed));
    }
    if (found[0].find("-of-0") != std::string_view::npos &&
        found[0].find("1-of-00001") == std::string_view::npos)
      return Invalid("it is a folder with the shard {} and no index", found[0]);
    return fs::path(path) / found[0];
  }
  return Invalid("it is a folder with no index of shards, .safetensors, .pt, .pth or .bin file");
}

std::vector<std::string> CheckpointsIn(const std::string& path) {
  const std::set<fs::path> extensions = {".safetensors", ".pt", ".pth", ".bin", ".ckpt", ".gguf"};
  std::vector<std::string> names;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(path, fs::directory_options::skip_permission_denied,
                                              error);
       !error && entry != fs::recursive_directory_iterator(); entry.increment(error)) {
    const bool is_hidden = entry->path().filename().string().starts_with('.');
    if (is_hidden || entry.depth() > 0) entry.disable_recursion_pending();
    if (!is_hidden && extensions.contains(entry->path().extension()))
      names.push_back(entry->path().lexically_relative(path));
  }
  std::ranges::sort(names);
  return names;
}

std::vector<int64_t> StatedBlockSizes(const std::string& weights) {
  using nlohmann::json;
  constexpr size_t kMaxConfigBytes = 4 << 20;
  const fs::path path = fs::path(weights).replace_filename("config.json");
  std::error_code error;
  if (IsStandardInput(weights) || !fs::is_regular_file(path, error)) return {};
  const absl::StatusOr<std::shared_ptr<File>> file = File::Open(path);
  if (!file.ok()) return {};
  const absl::StatusOr<std::span<const std::byte>> text = (*file)->Peek(kMaxConfigBytes);
  if (!text.ok()) return {};

  std::set<int64_t> sizes;
  std::string key;
  const auto take = [&](int /*depth*/, json::parse_event_t event, json& value) {
    if (event == json::parse_event_t::key) {
      key = value.get<std::string>();
    } else if (value.is_number_unsigned() && value > 1 && value < INT32_MAX &&
               (key == "weight_block_size" || key == "block_structure" || key == "group_size")) {
      sizes.insert(value.get<int64_t>());
    }
    return true;
  };
  if (json::parse(AsText(*text), take, /*allow_exceptions=*/false).is_discarded()) return {};
  return {sizes.begin(), sizes.end()};
}

}  // namespace warpfold::formats
