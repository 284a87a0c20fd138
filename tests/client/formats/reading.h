// What the tests of the file readers share.

#ifndef WARPFOLD_TESTS_CLIENT_FORMATS_READING_H_
#define WARPFOLD_TESTS_CLIENT_FORMATS_READING_H_

#include <gtest/gtest.h>
#include <sys/stat.h>

#include <csignal>
#include <fstream>
#include <list>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "client/formats/array_file.h"
#include "tests/client/files.h"

namespace warpfold::test {

// A file or a named pipe with that content, and no extension. It must be opened once, and outlive
// what reads it.
class Input {
 public:
  Input(const std::string& content, bool as_pipe) {
    if (!as_pipe) {
      folder_.Write("input", content);
      return;
    }
    std::signal(SIGPIPE, SIG_IGN);
    EXPECT_EQ(mkfifo(path().c_str(), 0600), 0);
    writer_ = std::jthread([this, content] { std::ofstream(path()) << content; });
  }

  std::string path() const { return folder_.path() / "input"; }

 private:
  ScratchFolder folder_;
  std::jthread writer_;
};

// The parameter says whether the content comes through a pipe.
class InputTest : public testing::TestWithParam<bool> {
 public:
  static std::string Name(const testing::TestParamInfo<bool>& info) {
    return info.param ? "pipe" : "file";
  }

 protected:
  // The input lasts until the test ends.
  absl::StatusOr<formats::ArrayFile> OpenWhole(const std::string& content,
                                               const formats::TextOptions& text = {}) {
    return formats::ArrayFile::Open(inputs_.emplace_back(content, GetParam()).path(),
                                    {.text = text});
  }

 private:
  std::list<Input> inputs_;
};

inline absl::StatusOr<std::string> ReadAll(Source& source) {
  std::string all;
  std::vector<std::byte> buffer(4099);  // Splits elements.
  while (true) {
    const absl::StatusOr<size_t> count = source.Read(buffer);
    if (!count.ok()) return count.status();
    if (*count == 0) return all;
    all += formats::AsText(std::span(buffer).first(*count));
  }
}

inline absl::StatusOr<std::string> ReadNamed(const formats::ArrayFile& file,
                                             const std::optional<std::string>& name) {
  const absl::StatusOr<const formats::StoredArray*> array = file.Find(name);
  if (!array.ok()) return array.status();
  const absl::StatusOr<std::unique_ptr<Source>> source = file.Read(**array);
  return source.ok() ? ReadAll(**source) : source.status();
}

// A source for each FILE or FILE:NAME.
inline absl::StatusOr<std::vector<std::unique_ptr<Source>>> OpenInputs(
    const std::vector<std::string>& inputs, const std::optional<formats::RawLayout>& raw = {}) {
  const auto found = formats::FindInputs(inputs, {raw});
  if (!found.ok()) return found.status();
  std::vector<std::unique_ptr<Source>> sources;
  for (const auto& [file, array] : *found) {
    absl::StatusOr<std::unique_ptr<Source>> source = file.Read(*array);
    if (!source.ok()) return source.status();
    sources.push_back(*std::move(source));
  }
  return sources;
}

// The bytes that Locate points at, or "nowhere".
inline std::string Located(const formats::ArrayFile& file, const std::optional<std::string>& name) {
  const std::optional<formats::FileRange> range = file.Locate(*file.Find(name).value());
  if (!range) return "nowhere";
  std::string bytes(range->length, '\0');
  std::ifstream(*range->file->real_path()).seekg(range->offset).read(bytes.data(), range->length);
  return bytes;
}

inline std::vector<std::string> NamesIn(const formats::ArrayFile& file) {
  std::vector<std::string> names;
  for (const formats::StoredArray& array : file.arrays()) names.push_back(array.name);
  return names;
}

}  // namespace warpfold::test

#endif  // WARPFOLD_TESTS_CLIENT_FORMATS_READING_H_
