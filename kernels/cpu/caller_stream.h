// The CPU, as the library uses it.

#ifndef WARPFOLD_KERNELS_CPU_CALLER_STREAM_H_
#define WARPFOLD_KERNELS_CPU_CALLER_STREAM_H_

#include <memory>

#include "kernels/backend/caller_stream.h"

namespace warpfold::cpu {

// `threads` is as in BackendOptions. All who ask for one number share its threads, which start at
// the first call and last as long as the process.
std::unique_ptr<core::CallerStream> OpenStream(int threads);

}  // namespace warpfold::cpu

#endif  // WARPFOLD_KERNELS_CPU_CALLER_STREAM_H_
