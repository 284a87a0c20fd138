// Tells what holds no numbers from numbers that cannot be read.

#ifndef WARPFOLD_CLIENT_FORMATS_UNREADABLE_H_
#define WARPFOLD_CLIENT_FORMATS_UNREADABLE_H_

#include "absl/status/status.h"
#include "absl/strings/cord.h"

namespace warpfold::formats {

inline constexpr const char* kOtherKindPayload = "warpfold/other-kind";

// Marks `error` as that of something sound, which holds text or dates.
inline absl::Status OfOtherKind(absl::Status error) {
  error.SetPayload(kOtherKindPayload, absl::Cord());
  return error;
}

inline bool IsOfOtherKind(const absl::Status& error) {
  return error.GetPayload(kOtherKindPayload).has_value();
}

}  // namespace warpfold::formats

#endif  // WARPFOLD_CLIENT_FORMATS_UNREADABLE_H_
