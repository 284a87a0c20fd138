// Finds the elements of given ranks in a whole array without sorting it: each pass counts the next
// digit of the radix keys that can still be the ones.

#ifndef WARPFOLD_KERNELS_ORDER_SELECTOR_H_
#define WARPFOLD_KERNELS_ORDER_SELECTOR_H_

#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "kernels/order/workspace.h"

namespace warpfold::core {

// Ranks count from the greatest element.
class Selector {
 public:
  // The device memory for finding this many ranks at once.
  static int64_t Bytes(int64_t ranks);

  // The most elements that Top() lists.
  static int64_t MostListed(int64_t k, int64_t elements);

  Selector(Workspace& workspace, const Members& members)
      : workspace_(workspace), members_(members), width_(8 * Info(members.layout.a).bytes) {}

  // Makes the first pass, which the rest needs.
  absl::Status Start(int64_t most_ranks);

  // How many elements take part.
  int64_t size() const { return size_; }
  bool has_nan() const { return IsFloat(members_.layout.a) && first_counts_[0] > 0; }

  // For ranks below size() that ascend.
  absl::StatusOr<std::vector<Value>> Find(std::span<const int64_t> ranks);

  // A list, in no order, that includes the first k elements by radix key and then index.
  absl::StatusOr<SortWork> Top(int64_t k);

 private:
  // What is known of the element of a rank: the start of its radix key, how many elements lie above
  // all that start so, and how many start so.
  struct Target {
    int64_t rank;
    uint64_t prefix = 0;
    int64_t above = 0;
    int64_t alike = 0;
  };

  // Each of these extends the targets' prefixes by a digit, and returns how many bits are left.
  int FirstDigit(std::span<Target> targets) const;
  absl::StatusOr<int> NextDigit(std::span<Target> targets, int left);

  static void Extend(std::span<Target> targets, std::span<const Word> counts, int bits);
  absl::StatusOr<std::vector<Word>> Count(const SweepVisitor& visitor, int64_t counters);

  Workspace& workspace_;
  const Members& members_;
  const int width_;  // Of a radix key, in bits.
  Word* counters_ = nullptr;
  uint64_t* prefixes_ = nullptr;
  std::vector<Word> first_counts_;
  int64_t size_ = 0;
};

}  // namespace warpfold::core

#endif  // WARPFOLD_KERNELS_ORDER_SELECTOR_H_
