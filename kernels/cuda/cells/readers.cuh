// The loops in which a lane reads its share of the members of a slot's cells. Each issues several
// loads before it uses one, since memory is busy only with some 20 KB in flight for each
// multiprocessor.

#ifndef WARPFOLD_KERNELS_CUDA_CELLS_READERS_CUH_
#define WARPFOLD_KERNELS_CUDA_CELLS_READERS_CUH_

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "kernels/cuda/cells/cell_map.h"
#include "kernels/cuda/cells/results.cuh"

namespace warpfold::cuda {

// Elements that one load brings. They stay packed until they are used, to spare registers.
template <class Stored, int kCount>
class Loaded {
  static constexpr int kBytes = kCount * sizeof(Stored);
  using Bits =
      std::conditional_t<kBytes == 16, uint4, std::conditional_t<kBytes == 8, uint2, uint32_t>>;

 public:
  __device__ __forceinline__ static Loaded From(const std::byte* address) {
    return core::BitCast<Loaded>(__ldg(reinterpret_cast<const Bits*>(address)));
  }

  // For a constant i.
  __device__ __forceinline__ Stored operator[](int i) const {
    const int byte = i * static_cast<int>(sizeof(Stored));
    uint64_t bits = words[byte / 4] >> (byte % 4 * 8);
    if constexpr (sizeof(Stored) == 8) bits |= static_cast<uint64_t>(words[byte / 4 + 1]) << 32;
    return core::FromLowBits<Stored>(bits);
  }

  uint32_t words[kBytes / 4];
};

template <class E>
struct Reader {
  using Stored = typename E::Stored;
  static constexpr int kPerVector = 16 / sizeof(Stored);

  const CellMap& map;
  Band part;  // Of the slot's first cell.
  int lane;
  int lanes;

  // With one column, a vector is of members. With more, it is of columns.
  template <class T, int kColumns>
  __device__ __forceinline__ void Read(bool vectors, Slot slot, T (&tallies)[kColumns]) const {
    if constexpr (kColumns == 1) {
      ReadAlong(vectors, tallies[0]);
    } else if (vectors) {
      using Row = Loaded<Stored, kColumns>;
      ReadAcross<core::Least<int>(64 / sizeof(Row), 8)>(
          tallies, [](const std::byte* row) { return Row::From(row); });
    } else {
      const int64_t spacing = slot.spacing * map.column_stride;
      ReadAcross<core::Least(16 / kColumns, 4)>(tallies, [&](const std::byte* row) {
        Scalars<kColumns> loaded;
#pragma unroll
        for (int i = 0; i < kColumns; ++i)
          loaded.x[i] = i < slot.count ? core::LoadStored<Stored>(row + i * spacing, 0) : Stored{};
        return loaded;
      });
    }
  }

 private:
  template <int kCount>
  struct Scalars {
    __device__ __forceinline__ Stored operator[](int i) const { return x[i]; }

    Stored x[kCount];
  };

  // Calls load(address) for each of the members that is below `end`, and then take(loaded,
  // position).
  template <int kCount, class Number, class Load, class Take>
  __device__ __forceinline__ void Batch(Number number, uint32_t end, bool all, Load load,
                                        Take take) const {
    // Addresses take more registers than what they load, so they are found a few at a time.
    constexpr int kFound = core::Least(kCount, 4);
    decltype(load(nullptr)) loaded[kCount] = {};
    uint32_t positions[kCount / kFound][kFound];
#pragma unroll
    for (int round = 0; round < kCount / kFound; ++round) {
      uint32_t numbers[kFound];
      const std::byte* addresses[kFound];
#pragma unroll
      for (int i = 0; i < kFound; ++i) numbers[i] = number(round * kFound + i);
      map.Find(part.data, numbers, end, addresses, positions[round]);
#pragma unroll
      for (int i = 0; i < kFound; ++i) {
        if (all || numbers[i] < end) loaded[round * kFound + i] = load(addresses[i]);
      }
    }
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      if (all || number(i) < end) take(loaded[i], positions[i / kFound][i % kFound]);
    }
  }

  template <int kRows, class T, int kColumns, class Load>
  __device__ __forceinline__ void ReadAcross(T (&tallies)[kColumns], Load load) const {
    const auto take = [&](const auto& row, uint32_t position) {
#pragma unroll
      for (int i = 0; i < kColumns; ++i) tallies[i].Add(E::Widen(row[i]), position);
    };
#pragma unroll 1
    for (uint32_t next = part.begin + lane; next < part.end; next += kRows * lanes) {
      Batch<kRows>([&](int i) { return next + i * lanes; }, part.end, false, load, take);
    }
  }

  // Vectors take the aligned middle of the members, and single loads what lies on both sides of it.
  template <class T>
  __device__ __forceinline__ void ReadAlong(bool vectors, T& tally) const {
    const auto load = [](const std::byte* address) { return core::LoadStored<Stored>(address, 0); };
    const auto take = [&](Stored stored, uint32_t position) {
      tally.Add(E::Widen(stored), position);
    };
    constexpr int kFew = 4;
    uint32_t next = part.begin + lane;
    uint32_t middle = part.end;
    uint32_t skipped = 0;
    if (vectors) {
      const auto address =
          static_cast<uint32_t>(reinterpret_cast<uintptr_t>(part.data) / sizeof(Stored));
      middle = core::Least(part.begin + (0 - address - part.begin) % kPerVector, part.end);
      skipped = (part.end - middle) / kPerVector * kPerVector;
      ReadVectors(middle, middle + skipped, tally);
    } else {
      constexpr int kInFlight = sizeof(Stored) <= 2 ? 16 : 8;
#pragma unroll 1
      for (; next + (kInFlight - 1) * lanes < part.end; next += kInFlight * lanes) {
        Batch<kInFlight>([&](int i) { return next + i * lanes; }, part.end, true, load, take);
      }
      constexpr int kHalf = kInFlight / 2;
#pragma unroll 1
      for (; kHalf > kFew && next + kFew * lanes < part.end; next += kHalf * lanes) {
        Batch<kHalf>([&](int i) { return next + i * lanes; }, part.end, false, load, take);
      }
    }

#pragma unroll 1
    for (; next + skipped < part.end; next += kFew * lanes) {
      const auto number = [&](int i) {
        return next + i * lanes + (next + i * lanes < middle ? 0 : skipped);
      };
      Batch<kFew>(number, part.end, false, load, take);
    }
  }

  template <class T>
  __device__ __forceinline__ void ReadVectors(uint32_t begin, uint32_t end, T& tally) const {
    using Vector = Loaded<Stored, kPerVector>;
    constexpr int kInFlight = 4;
    const auto load = [](const std::byte* address) { return Vector::From(address); };
    const auto take = [&](const Vector& vector, [[maybe_unused]] uint32_t position) {
      if constexpr (sizeof(Stored) == 1) {
        tally.template AddFours<Stored>(vector.words);
      } else {
#pragma unroll
        for (int i = 0; i < kPerVector; ++i)
          tally.Add(E::Widen(vector[i]), position + i * map.step);
      }
    };
    const uint32_t step = lanes * kPerVector;
#pragma unroll 1
    for (uint32_t next = begin + lane * kPerVector; next < end; next += kInFlight * step) {
      Batch<kInFlight>([&](int i) { return next + i * step; }, end, false, load, take);
    }
  }
};

}  // namespace warpfold::cuda

#endif  // WARPFOLD_KERNELS_CUDA_CELLS_READERS_CUH_
