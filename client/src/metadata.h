// The checks of the metadata that a caller adds to its calls.

#ifndef WARPFOLD_CLIENT_SRC_METADATA_H_
#define WARPFOLD_CLIENT_SRC_METADATA_H_

#include "absl/status/status.h"
#include "warpfold/client.h"

namespace warpfold::internal {

// Refuses what breaks the rules beside `Metadata`. A value may be a secret, so no error shows one.
absl::Status CheckMetadata(const Metadata& metadata);

}  // namespace warpfold::internal

#endif  // WARPFOLD_CLIENT_SRC_METADATA_H_
