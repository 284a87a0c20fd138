// What the tests of checkpoints share.

#ifndef WARPFOLD_TESTS_CLIENT_FORMATS_CHECKPOINTS_CHECKPOINT_FIXTURE_H_
#define WARPFOLD_TESTS_CLIENT_FORMATS_CHECKPOINTS_CHECKPOINT_FIXTURE_H_

#include <string>
#include <vector>

#include "tests/client/checkpoint_files.h"
#include "tests/client/formats/reading.h"

namespace warpfold::test {

class CheckpointTest : public testing::Test {
 protected:
  using Numbers = std::vector<double>;
  using Names = std::vector<std::string>;

  absl::StatusOr<formats::ArrayFile> Open(const std::string& content,
                                          const formats::ReadOptions& options = {}) {
    return formats::ArrayFile::Open(folder_.Write(std::to_string(files_++), content), options);
  }

  static Numbers NumbersOf(Source& source) {
    const std::string bytes = ReadAll(source).value();
    Numbers numbers(bytes.size() / SizeOf(source.dtype()));
    formats::Widen<double>(source.dtype(), reinterpret_cast<const std::byte*>(bytes.data()),
                           numbers);
    return numbers;
  }

  static Numbers NumbersOf(const formats::ArrayFile& file, const std::string& name) {
    return NumbersOf(*file.Read(*file.Find(name).value()).value());
  }

  static testing::AssertionResult Says(const absl::Status& status, const std::string& words) {
    if (absl::IsInvalidArgument(status) &&
        std::string(status.message()).find(words) != std::string::npos)
      return testing::AssertionSuccess();
    return testing::AssertionFailure() << status;
  }

  ScratchFolder folder_;

 private:
  int files_ = 0;
};

}  // namespace warpfold::test

#endif  // WARPFOLD_TESTS_CLIENT_FORMATS_CHECKPOINTS_CHECKPOINT_FIXTURE_H_
