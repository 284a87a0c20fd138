// The server links tcmalloc, unless a sanitizer brings its own allocator. One thread receives a
// chunk and another frees it, and glibc would come to keep a window's worth for each of them.

#ifndef WARPFOLD_SERVER_HEAP_H_
#define WARPFOLD_SERVER_HEAP_H_

namespace warpfold {

// Returns free pages to the system, but for a reserve that spares the next chunks their page
// faults.
void TrimHeap();

}  // namespace warpfold

#endif  // WARPFOLD_SERVER_HEAP_H_
