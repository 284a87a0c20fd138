// Reads a Python pickle as data. Nothing is imported or called: where Python would call a function,
// the result only says which one, and with what.

#ifndef WARPFOLD_CLIENT_FORMATS_CHECKPOINTS_PICKLE_H_
#define WARPFOLD_CLIENT_FORMATS_CHECKPOINTS_PICKLE_H_

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace warpfold::formats {

inline constexpr int64_t kMaxPickleBytes = 256 << 20;
// A tensor takes about thirty.
inline constexpr int64_t kMaxPickleInstructions = 1 << 22;

// Values refer to each other by index. They may be shared, form cycles and nest to any depth.
struct Pickle {
  using Id = uint32_t;

  enum class Kind : uint8_t {
    kOther,    // None, a float, bytes, or an integer of more than 64 bits.
    kInteger,  // Or a bool.
    kText,
    kList,        // Or a tuple or a set.
    kDict,        // Its items are keys and values in turn.
    kGlobal,      // A class or a function. Its items are its module and its name.
    kObject,      // Its recipe is what makes it, the arguments of that, and any states.
    kPersistent,  // Something outside the pickle. Its recipe is the one value that names that.
  };

  struct Value {
    Kind kind;
    int64_t integer = 0;
    std::string_view text;
    // For an object, those that were added as to a list or a dictionary.
    std::vector<Id> items;
    std::vector<Id> recipe;
  };

  const Value& operator[](Id id) const { return values[id]; }

  // Such as "collections.OrderedDict" for a global, and otherwise empty.
  std::string NameOf(Id id) const;

  std::deque<Value> values;
  Id root = 0;
};

// Takes any bytes at all, and understands protocols 2 to 5. The result refers to `bytes`.
absl::StatusOr<Pickle> ParsePickle(std::string_view bytes);

}  // namespace warpfold::formats

#endif  // WARPFOLD_CLIENT_FORMATS_CHECKPOINTS_PICKLE_H_
