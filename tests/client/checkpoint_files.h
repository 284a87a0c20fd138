// Makes checkpoints, with no code that the readers share.

#ifndef WARPFOLD_TESTS_CLIENT_CHECKPOINT_FILES_H_
#define WARPFOLD_TESTS_CLIENT_CHECKPOINT_FILES_H_

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "tests/client/zip_file.h"

namespace warpfold::test {

struct PackedTensor {
  std::string name;
  std::string dtype;
  std::string shape;  // Such as "2, 3".
  std::string bytes;
};

// `metadata` is the members of a JSON object.
std::string SafetensorsOf(const std::vector<PackedTensor>& tensors,
                          const std::string& metadata = "");

struct TorchView {
  // A class of storage, or else a dtype.
  std::string type = "FloatStorage";
  std::string storage = "0";
  int64_t offset = 0;
  std::vector<int64_t> shape;
  std::vector<int64_t> strides;
};

// The instructions of a pickle that make one value.
std::string PickledText(const std::string& text);
std::string PickledInteger(int64_t value);
std::string PickledTensor(const TorchView& view);
std::string PickledDict(const std::vector<std::pair<std::string, std::string>>& items);

// Those of the archive that torch.save would write. The storages are numbered from 0.
std::vector<ZipEntry> TorchMembers(const std::string& value,
                                   const std::vector<std::string>& storages);

// With w = arange(6.).reshape(2, 3), these are the value and the archive of
//
//   {"model": OrderedDict(w=Parameter(w), t=w.T, column=w[:, 1]),
//    "optimizer": {"state": {0: {"step": tensor(7)}}, "groups": [{"lr": 0.1}]},
//    "f8": [tensor([1., -2]).to(float8_e4m3fn)], "args": Namespace(seed=1), "epoch": 3}
std::string TrainingValue();
std::string TrainingCheckpoint();

}  // namespace warpfold::test

#endif  // WARPFOLD_TESTS_CLIENT_CHECKPOINT_FILES_H_
