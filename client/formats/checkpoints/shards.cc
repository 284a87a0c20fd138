// A sharded checkpoint is a JSON index whose "weight_map" gives the file of each tensor: a
// .safetensors file, or an archive of torch.save.

#include <algorithm>
#include <filesystem>
#include <map>
#include <stdexcept>
#include <system_error>
#include <tuple>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "client/formats/io/source.h"
#include "client/formats/reader.h"
#include "client/formats/refusals.h"
#include "client/src/status.h"
#include "nlohmann/json.hpp"

namespace warpfold::formats {
namespace {

namespace fs = std::filesystem;
using internal::Invalid;
using nlohmann::json;

constexpr size_t kMaxIndexBytes = 32 << 20;

struct Entry {
  std::string tensor;
  std::string shard;
};

struct Index {
  std::vector<Entry> entries;  // In its order.
  // The strings of its metadata. Under the name of a tied tensor is that of the one that was kept.
  std::map<std::string, std::string> notes;
};

// The parser keeps nothing, so memory follows the number of tensors.
absl::StatusOr<Index> ParseIndex(std::string_view text) {
  constexpr int kMaxDepth = 8;
  Index index;
  std::vector<Entry>& entries = index.entries;
  bool in_map = false;
  bool in_metadata = false;
  std::string key;
  const auto take = [&](int depth, json::parse_event_t event, json& value) {
    if (depth > kMaxDepth) throw std::runtime_error("it is nested too deeply");
    const bool is_key = event == json::parse_event_t::key;
    if (depth == 1 && is_key) {
      in_map = value == "weight_map";
      in_metadata = value == "metadata";
    }
    if (in_metadata && depth == 2) {
      if (is_key) key = value.get<std::string>();
      if (!is_key && value.is_string()) index.notes.emplace(key, value.get<std::string>());
      return false;
    }
    if (!in_map || depth < 2) return depth == 0 || in_map || (in_metadata && depth == 1);
    if (is_key) {
      entries.push_back({value.get<std::string>(), ""});
    } else if (value.is_string() && !entries.empty() && entries.back().shard.empty()) {
      entries.back().shard = value.get<std::string>();
    } else {
      throw std::runtime_error("its 'weight_map' does not map names to files");
    }
    return false;
  };
  try {
    std::ignore = json::parse(text, take);
  } catch (const json::exception&) {
    return Invalid("it starts like the JSON index of a sharded checkpoint, but is not valid JSON");
  } catch (const std::runtime_error& error) {
    return Invalid("it is a damaged index of shards: {}", error.what());
  }
  if (entries.empty()) return Invalid("it is JSON, but has no 'weight_map' that lists shards");
  return index;
}

bool IsWithin(const fs::path& path, const fs::path& folder) {
  return std::ranges::mismatch(folder, path).in1 == folder.end();
}

struct Home {
  // The folder that the index was named in.
  fs::path named;
  // That one, and the others that a link to a shard may lead into.
  std::vector<fs::path> allowed;
};

// In a Hugging Face cache, CACHE/REPOSITORY/snapshots/... holds links into the repository's blobs,
// and those of large files lead on into CACHE/blobs, which has a mark.
Home HomeOf(const fs::path& named, const fs::path& real_index) {
  Home home = {named, {named, real_index.parent_path()}};
  for (fs::path folder = named; folder.has_relative_path(); folder = folder.parent_path()) {
    if (folder.filename() != "snapshots") continue;
    const fs::path repository = folder.parent_path();
    home.allowed.push_back(repository / "blobs");
    std::error_code error;
    const fs::path shared = fs::canonical(repository.parent_path() / "blobs", error);
    if (!error && fs::is_regular_file(shared / ".huggingface-shared-blobs", error)) {
      home.allowed.push_back(shared);
    }
  }
  return home;
}

struct Shard {
  std::shared_ptr<File> file;
  std::shared_ptr<Reader> reader;
  std::unordered_map<std::string_view, size_t> indices;
};

absl::StatusOr<Shard> OpenShard(const Home& home, const std::string& name) {
  const fs::path relative = name;
  if (relative.is_absolute() || std::ranges::count(relative, fs::path("..")) > 0 ||
      name.find('\0') != std::string::npos) {
    return Invalid("it is outside the index's folder");
  }
  std::error_code error;
  const fs::path path = fs::canonical(home.named / relative, error);
  if (error) return Invalid("cannot open it: {}", error.message());
  if (std::ranges::none_of(home.allowed, [&](const fs::path& in) { return IsWithin(path, in); })) {
    return Invalid("it is a link that leads outside the index's folder");
  }
  if (!fs::is_regular_file(path, error)) return Invalid("it is not a regular file");
  WARPFOLD_ASSIGN_OR_RETURN(std::shared_ptr<File> file, File::Open(path));
  WARPFOLD_ASSIGN_OR_RETURN(const std::span<const std::byte> probe, file->Peek(kProbeBytes));
  WARPFOLD_RETURN_IF_ERROR(RefuseEvenAsRaw(AsText(probe)));
  const bool is_zip = AsText(probe).starts_with("PK\x03\x04");
  if (!is_zip && !kSafetensors.matches(probe))
    return Invalid("it is not a .safetensors file, nor one of torch.save");
  Shard shard = {.file = file};
  WARPFOLD_ASSIGN_OR_RETURN(shard.reader, is_zip ? OpenZip(std::move(file))
                                                 : OpenWithHeader(std::move(file), kSafetensors));
  for (const StoredArray& array : shard.reader->arrays()) {
    shard.indices.emplace(array.name, shard.indices.size());
  }
  return shard;
}

class Shards final : public Reader {
 public:
  void Add(const Entry& entry, const absl::StatusOr<Shard>& shard) {
    if (shard.ok()) files_.insert(shard->file);
    const bool found = shard.ok() && shard->indices.contains(entry.tensor);
    if (found) return Add(entry.tensor, *shard, shard->indices.at(entry.tensor));
    const absl::Status why = shard.ok() ? Invalid("it lacks this tensor") : shard.status();
    arrays_.push_back(
        {.name = entry.tensor, .dtype = Labelled(fmt::format("shard '{}'", entry.shard), why)});
    places_.emplace_back();
  }

  void Add(std::string name, const Shard& shard, size_t index) {
    arrays_.push_back(shard.reader->arrays()[index]);
    arrays_.back().name = std::move(name);
    places_.emplace_back(shard.reader, index);
  }

  void Tie(const std::string& name, size_t target) {
    StoredArray alias = arrays_[target];
    alias.tied_to = std::exchange(alias.name, name);
    arrays_.push_back(std::move(alias));
    places_.push_back(places_[target]);
  }

  std::span<const StoredArray> arrays() const override { return arrays_; }

  absl::StatusOr<std::unique_ptr<Source>> Read(size_t index,
                                               const std::string& label) const override {
    return places_[index].first->Read(places_[index].second, label);
  }

  std::optional<FileRange> Locate(size_t index) const override {
    return places_[index].first->Locate(places_[index].second);
  }

  bool AlsoReads(const struct stat& other) const override {
    return std::ranges::any_of(files_, [&](const auto& file) { return file->Is(other); });
  }

 private:
  std::unordered_set<std::shared_ptr<File>> files_;
  std::vector<StoredArray> arrays_;
  // For each array, its shard and its index there.
  std::vector<std::pair<std::shared_ptr<Reader>, size_t>> places_;
};

}  // namespace

absl::StatusOr<std::shared_ptr<Reader>> OpenShards(File& file, const std::string& path) {
  if (!file.real_path()) {
    return Invalid(
        "it is JSON; an index of shards must be given by its path, as they lie beside it");
  }
  if (std::cmp_greater(*file.size(), kMaxIndexBytes)) {
    return Invalid("it is JSON, and over the limit of {} bytes for an index of shards",
                   kMaxIndexBytes);
  }
  WARPFOLD_ASSIGN_OR_RETURN(const std::span<const std::byte> text, file.Peek(*file.size()));
  WARPFOLD_ASSIGN_OR_RETURN(Index index, ParseIndex(AsText(text)));
  std::error_code error;
  const fs::path named = fs::canonical(fs::absolute(path, error).parent_path(), error);
  if (error) return Invalid("cannot find its folder: {}", error.message());
  const Home home = HomeOf(named, *file.real_path());

  auto reader = std::make_shared<Shards>();
  std::map<std::string_view, absl::StatusOr<Shard>> shards;
  std::unordered_map<std::string, size_t> tensors;
  for (const Entry& entry : index.entries) {
    if (!tensors.emplace(entry.tensor, tensors.size()).second)
      return Invalid("it lists '{}' twice", entry.tensor);
    const auto [shard, added] = shards.try_emplace(entry.shard);
    if (added) shard->second = OpenShard(home, entry.shard);
    reader->Add(entry, shard->second);
  }
  // Loaders read whole shards, so what the index does not place in one is part of the model too.
  for (const auto& [file_name, shard] : shards) {
    if (!shard.ok()) continue;
    reader->others.insert(reader->others.end(), shard->reader->others.begin(),
                          shard->reader->others.end());
    for (const StoredArray& array : shard->reader->arrays()) {
      if (!array.tied_to.empty()) {
        index.notes.emplace(array.name, array.tied_to);
        continue;
      }
      std::string name = array.name;
      if (const auto taken = tensors.find(name); taken != tensors.end()) {
        if (taken->second < index.entries.size() && index.entries[taken->second].shard == file_name)
          continue;
        name += fmt::format(" (in {})", file_name);
      }
      if (!tensors.emplace(name, tensors.size()).second)
        return Invalid("its shards have two tensors named '{}'", name);
      reader->Add(std::move(name), *shard, shard->indices.at(array.name));
    }
  }
  for (const auto& [name, target] : index.notes) {
    if (name != "format" && !tensors.contains(name) && tensors.contains(target))
      reader->Tie(name, tensors.at(target));
  }
  return reader;
}

}  // namespace warpfold::formats
