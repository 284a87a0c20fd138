// What lies in a model's folder. Errors do not name it.

#ifndef WARPFOLD_CLIENT_FORMATS_CHECKPOINTS_MODEL_FOLDER_H_
#define WARPFOLD_CLIENT_FORMATS_CHECKPOINTS_MODEL_FOLDER_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace warpfold::formats {

// The index or the weights that a folder stands for. Any other path stands for itself.
absl::StatusOr<std::string> FindWeights(const std::string& path);

// The files of weights in a folder and in its own folders, by their sorted paths from there. Any
// other path has none.
std::vector<std::string> CheckpointsIn(const std::string& path);

// The sizes of quantized blocks that the config.json beside `weights` names, if there is one.
std::vector<int64_t> StatedBlockSizes(const std::string& weights);

}  // namespace warpfold::formats

#endif  // WARPFOLD_CLIENT_FORMATS_CHECKPOINTS_MODEL_FOLDER_H_
