// Finds the tensors in the pickle that torch.save writes.

#ifndef WARPFOLD_CLIENT_FORMATS_CHECKPOINTS_TORCH_TENSORS_H_
#define WARPFOLD_CLIENT_FORMATS_CHECKPOINTS_TORCH_TENSORS_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "client/formats/catalog.h"
#include "client/formats/checkpoints/pickle.h"

namespace warpfold::formats {

// Of containers within containers.
inline constexpr size_t kMaxPickleDepth = 64;
inline constexpr size_t kMaxTorchTensors = 1 << 18;
// Of a view that reads the same values again, as expand() makes.
inline constexpr int64_t kMaxRepeatedElements = 1 << 30;

struct TorchTensor {
  // Its name is its path through the containers, joined with dots. Its offset is within its
  // storage.
  StoredArray array;
  // That storage's key, and how many bytes it must have.
  std::string_view storage;
  int64_t end = 0;
};

struct TorchContents {
  // With whatever else holds numbers in bulk, which then has an error for its dtype.
  std::vector<TorchTensor> tensors;
  // The paths of the rest. That of an object has its class in brackets.
  std::vector<std::string> others;
};

// The result refers to the pickle's bytes.
absl::StatusOr<TorchContents> FindTorchTensors(const Pickle& pickle);

}  // namespace warpfold::formats

#endif  // WARPFOLD_CLIENT_FORMATS_CHECKPOINTS_TORCH_TENSORS_H_
