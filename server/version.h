#ifndef WARPFOLD_SERVER_VERSION_H_
#define WARPFOLD_SERVER_VERSION_H_

namespace warpfold {

// MAJOR.MINOR.PATCH, from the build.
inline constexpr const char* kVersion = WARPFOLD_VERSION;

}  // namespace warpfold

#endif  // WARPFOLD_SERVER_VERSION_H_
