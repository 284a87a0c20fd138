// Names the formats that are known and not read. `probe` is a file's first kProbeBytes.

#ifndef WARPFOLD_CLIENT_FORMATS_REFUSALS_H_
#define WARPFOLD_CLIENT_FORMATS_REFUSALS_H_

#include <span>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "client/formats/io/zip_archive.h"

namespace warpfold::formats {

// Fails for a file that is surely in such a format, whatever --dtype says.
absl::Status RefuseEvenAsRaw(std::string_view probe);

// For a file in no binary format that is read. Fails unless it may be text.
absl::Status RefuseUnlessText(const std::string& path, std::string_view probe);

absl::Status RefuseArchive(std::span<const ZipMember> members);

}  // namespace warpfold::formats

#endif  // WARPFOLD_CLIENT_FORMATS_REFUSALS_H_
