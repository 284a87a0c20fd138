// Tells an array of a kind that Warpfold does not read from one that is damaged.

#ifndef WARPFOLD_CLIENT_FORMATS_UNREADABLE_H_
#define WARPFOLD_CLIENT_FORMATS_UNREADABLE_H_

#include "absl/status/status.h"
#include "absl/strings/cord.h"
#include "client/formats/catalog.h"

namespace warpfold::formats {

inline constexpr const char* kOtherKindPayload = "warpfold/other-kind";

// Marks `error` as that of something sound, which is no array of a supported element type.
inline absl::Status OfOtherKind(absl::Status error) {
  error.SetPayload(kOtherKindPayload, absl::Cord());
  return error;
}

// Whether it may hold numbers that cannot be had: it is damaged, missing, or has a stray word.
inline bool IsFaulty(const StoredArray& array) {
  return !array.dtype.ok() && !array.words &&
         !array.dtype.status().GetPayload(kOtherKindPayload).has_value();
}

}  // namespace warpfold::formats

#endif  // WARPFOLD_CLIENT_FORMATS_UNREADABLE_H_
