#include "server/heap.h"

#ifdef WARPFOLD_TCMALLOC
#include <gperftools/malloc_extension_c.h>
#endif

#include <cstddef>

namespace warpfold {

void TrimHeap() {
#ifdef WARPFOLD_TCMALLOC
  constexpr size_t kReserveBytes = 128 << 20;
  size_t spare = 0;
  MallocExtension_GetNumericProperty("tcmalloc.pageheap_free_bytes", &spare);
  if (spare > kReserveBytes) MallocExtension_ReleaseToSystem(spare - kReserveBytes);
#endif
}

}  // namespace warpfold
