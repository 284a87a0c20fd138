// An array of any strides, as kernels see it.

#ifndef WARPFOLD_KERNELS_BACKEND_VIEW_H_
#define WARPFOLD_KERNELS_BACKEND_VIEW_H_

#include <cstddef>
#include <cstdint>
#include <span>

#include "kernels/exact/portable.h"
#include "kernels/types/dtypes.h"
#include "kernels/types/shapes.h"

namespace warpfold::core {

struct View {
  // Strides count elements, and may be zero or negative. An extent of 1 in `shape` repeats its
  // elements to fill that of `filled`, whose first extent may be open.
  static View Of(const std::byte* data, DType dtype, Extents filled, Extents shape,
                 std::span<const int64_t> strides) {
    View view{.data = data, .dtype = dtype};
    for (size_t axis = filled.size(); axis-- > 0;) {
      if (filled[axis] != 1) view.AddOuterAxis(filled[axis], shape[axis] == 1 ? 0 : strides[axis]);
    }
    return view;
  }

  // The strides of packed elements in C order.
  static Shape PackedStrides(Extents shape) {
    Shape strides(shape.size());
    for (size_t axis = 0; axis < shape.size(); ++axis)
      strides[axis] = Product(shape.subspan(axis + 1));
    return strides;
  }

  // Whether its elements lie side by side in C order.
  bool packed() const { return axes == 0 || (axes == 1 && strides[0] == 1); }

  // How many elements from `data` the one lies that has this index in C order.
  WARPFOLD_INLINE int64_t OffsetOf(int64_t index) const {
    int64_t offset = 0;
    WARPFOLD_NO_UNROLL
    for (int axis = 0; axis + 1 < axes; ++axis) {
      // A GPU divides 32 bits several times sooner than 64.
      const int64_t outer =
          (index | extents[axis]) >> 32 == 0
              ? static_cast<uint32_t>(index) / static_cast<uint32_t>(extents[axis])
              : index / extents[axis];
      offset += (index - outer * extents[axis]) * strides[axis];
      index = outer;
    }
    return axes == 0 ? 0 : offset + index * strides[axes - 1];
  }

  // Joins it to the axis within, if it only continues that.
  void AddOuterAxis(int64_t extent, int64_t stride) {
    if (axes > 0 && SaturatingProduct(strides[axes - 1], extents[axes - 1]) == stride) {
      extents[axes - 1] *= extent;
      return;
    }
    extents[axes] = extent;
    strides[axes++] = stride;
  }

  const std::byte* data = nullptr;  // The element whose indices are all 0.
  DType dtype = DType::kF64;
  // Innermost first. The outermost extent is never read.
  int axes = 0;
  int64_t extents[kMaxRank] = {};
  int64_t strides[kMaxRank] = {};
};

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_BACKEND_VIEW_H_
