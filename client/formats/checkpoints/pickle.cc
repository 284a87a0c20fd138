// A pickle is a program for a stack machine. Python's module `pickletools` describes each
// instruction.

#include "client/formats/checkpoints/pickle.h"

#include <algorithm>
#include <stdexcept>
#include <unordered_map>
#include <utility>

#include "client/formats/catalog.h"
#include "client/src/status.h"

namespace warpfold::formats {
namespace {

using Id = Pickle::Id;
using Kind = Pickle::Kind;

enum Instruction : uint8_t {
  kMark = '(',
  kEmptyTuple = ')',
  kStop = '.',
  kPop = '0',
  kPopMark = '1',
  kDup = '2',
  kBinBytes = 'B',
  kShortBinBytes = 'C',
  kBinFloat = 'G',
  kBinInt = 'J',
  kBinInt1 = 'K',
  kBinInt2 = 'M',
  kNone = 'N',
  kBinPersId = 'Q',
  kReduce = 'R',
  kBinString = 'T',
  kShortBinString = 'U',
  kBinUnicode = 'X',
  kEmptyList = ']',
  kAppend = 'a',
  kBuild = 'b',
  kGlobal = 'c',
  kAppends = 'e',
  kBinGet = 'h',
  kLongBinGet = 'j',
  kBinPut = 'q',
  kLongBinPut = 'r',
  kSetItem = 's',
  kTuple = 't',
  kSetItems = 'u',
  kEmptyDict = '}',
  kProto = 0x80,
  kNewObj = 0x81,
  kTuple1 = 0x85,
  kTuple2 = 0x86,
  kTuple3 = 0x87,
  kNewTrue = 0x88,
  kNewFalse = 0x89,
  kLong1 = 0x8a,
  kLong4 = 0x8b,
  kShortBinUnicode = 0x8c,
  kBinUnicode8 = 0x8d,
  kBinBytes8 = 0x8e,
  kEmptySet = 0x8f,
  kAddItems = 0x90,
  kFrozenSet = 0x91,
  kNewObjEx = 0x92,
  kStackGlobal = 0x93,
  kMemoize = 0x94,
  kFrame = 0x95,
  kByteArray8 = 0x96,
};

// Its methods throw std::runtime_error where the pickle is at fault.
class Machine {
 public:
  explicit Machine(std::string_view bytes) : rest_(bytes) {}

  Pickle Run() && {
    for (int64_t count = 0; count < kMaxPickleInstructions; ++count) {
      const auto instruction = static_cast<uint8_t>(Number(1));
      if (instruction != kStop) {
        Execute(instruction);
        continue;
      }
      pickle_.root = Pop();
      return std::move(pickle_);
    }
    throw std::runtime_error(
        fmt::format("is over the limit of {} instructions", kMaxPickleInstructions));
  }

 private:
  [[noreturn]] static void Damaged(std::string_view why) {
    throw std::runtime_error(fmt::format("is damaged: {}", why));
  }

  std::string_view Take(size_t count) {
    if (count > rest_.size()) Damaged("it ends too soon");
    return std::exchange(rest_, rest_.substr(count)).substr(0, count);
  }

  uint64_t Number(size_t bytes) { return ReadLittleEndian(std::as_bytes(std::span(Take(bytes)))); }

  // Bytes that follow their length.
  std::string_view Counted(size_t length_bytes) { return Take(Number(length_bytes)); }

  std::string_view Line() {
    const std::string_view line = Take(rest_.find('\n'));
    Take(1);
    return line;
  }

  void Push(Pickle::Value value) {
    stack_.push_back(static_cast<Id>(pickle_.values.size()));
    pickle_.values.push_back(std::move(value));
  }

  // In two's complement.
  void PushSigned(std::string_view bytes) {
    if (bytes.size() > sizeof(int64_t)) return Push({.kind = Kind::kOther});
    uint64_t bits = ReadLittleEndian(std::as_bytes(std::span(bytes)));
    if (!bytes.empty() && bytes.size() < sizeof bits && (bytes.back() & 0x80) != 0)
      bits |= ~uint64_t{0} << 8 * bytes.size();
    PushInteger(bits);
  }

  void PushInteger(uint64_t bits) {
    Push({.kind = Kind::kInteger, .integer = static_cast<int64_t>(bits)});
  }

  void PushText(std::string_view text) { Push({.kind = Kind::kText, .text = text}); }

  void PushBytes(size_t length_bytes) {
    Counted(length_bytes);
    Push({.kind = Kind::kOther});
  }

  // Nothing reaches below the latest mark.
  void Need(size_t count) const {
    if (stack_.size() - (marks_.empty() ? 0 : marks_.back()) < count) Damaged("a value is missing");
  }

  Id Top() const {
    Need(1);
    return stack_.back();
  }

  std::vector<Id> Pop(size_t count) {
    Need(count);
    std::vector<Id> ids(stack_.end() - static_cast<ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return ids;
  }

  Id Pop() { return Pop(1)[0]; }

  std::vector<Id> PopToMark() {
    if (marks_.empty()) Damaged("a mark is missing");
    std::vector<Id> ids = Pop(stack_.size() - marks_.back());
    marks_.pop_back();
    return ids;
  }

  // To the container on top, which is of that kind or an object.
  void Add(Kind kind, const std::vector<Id>& items) {
    Pickle::Value& container = pickle_.values[Top()];
    if (container.kind != kind && container.kind != Kind::kObject)
      Damaged("it adds to what is no container");
    if (kind == Kind::kDict && items.size() % 2 != 0) Damaged("a key has no value");
    container.items.insert(container.items.end(), items.begin(), items.end());
  }

  void PushGlobal() {
    std::vector<Id> names = Pop(2);
    if (pickle_[names[0]].kind != Kind::kText || pickle_[names[1]].kind != Kind::kText)
      Damaged("a name is no string");
    Push({.kind = Kind::kGlobal, .items = std::move(names)});
  }

  void Build() {
    const Id state = Pop();
    Pickle::Value& object = pickle_.values[Top()];
    if (object.kind != Kind::kObject) Damaged("it sets the state of what is no object");
    object.recipe.push_back(state);
  }

  void Recall(uint64_t key) {
    const auto found = memo_.find(key);
    if (found == memo_.end()) Damaged("it refers to a value that it has not kept");
    stack_.push_back(found->second);
  }

  void Remember(uint64_t key) { memo_[key] = Top(); }

  void Execute(uint8_t instruction) {
    // clang-format off
    switch (instruction) {
      case kProto: Take(1); return;
      case kFrame: Take(8); return;
      case kMark: return marks_.push_back(stack_.size());
      case kPop: Pop(); return;
      case kPopMark: PopToMark(); return;
      case kDup: return stack_.push_back(Top());

      case kBinPut: return Remember(Number(1));
      case kLongBinPut: return Remember(Number(4));
      case kMemoize: return Remember(memo_.size());
      case kBinGet: return Recall(Number(1));
      case kLongBinGet: return Recall(Number(4));

      case kNone: return Push({.kind = Kind::kOther});
      case kNewTrue: return PushInteger(1);
      case kNewFalse: return PushInteger(0);
      case kBinInt1: return PushInteger(Number(1));
      case kBinInt2: return PushInteger(Number(2));
      case kBinInt: return PushSigned(Take(4));
      case kLong1: return PushSigned(Counted(1));
      case kLong4: return PushSigned(Counted(4));
      case kBinFloat: Take(8); return Push({.kind = Kind::kOther});
      case kShortBinString: case kShortBinUnicode: return PushText(Counted(1));
      case kBinString: case kBinUnicode: return PushText(Counted(4));
      case kBinUnicode8: return PushText(Counted(8));
      case kShortBinBytes: return PushBytes(1);
      case kBinBytes: return PushBytes(4);
      case kBinBytes8: case kByteArray8: return PushBytes(8);

      case kEmptyTuple: case kEmptyList: case kEmptySet: return Push({.kind = Kind::kList});
      case kTuple1: case kTuple2: case kTuple3:
        return Push({.kind = Kind::kList, .items = Pop(instruction - kTuple1 + 1)});
      case kTuple: case kFrozenSet: return Push({.kind = Kind::kList, .items = PopToMark()});
      case kAppend: return Add(Kind::kList, Pop(1));
      case kAppends: case kAddItems: return Add(Kind::kList, PopToMark());
      case kEmptyDict: return Push({.kind = Kind::kDict});
      case kSetItem: return Add(Kind::kDict, Pop(2));
      case kSetItems: return Add(Kind::kDict, PopToMark());

      case kGlobal: PushText(Line()); PushText(Line()); return PushGlobal();
      case kStackGlobal: return PushGlobal();
      case kReduce: case kNewObj: return Push({.kind = Kind::kObject, .recipe = Pop(2)});
      case kNewObjEx: return Push({.kind = Kind::kObject, .recipe = Pop(3)});
      case kBuild: return Build();
      case kBinPersId: return Push({.kind = Kind::kPersistent, .recipe = Pop(1)});
      // clang-format on
      default:
        throw std::runtime_error(fmt::format(
            "is damaged, or not of protocol 2 to 5: it has the instruction {:#04x}", instruction));
    }
  }

  std::string_view rest_;
  Pickle pickle_;
  std::vector<Id> stack_;
  std::vector<size_t> marks_;  // The stack's size at each.
  std::unordered_map<uint64_t, Id> memo_;
};

}  // namespace

std::string Pickle::NameOf(Id id) const {
  constexpr size_t kLongest = 200;
  const Value& value = values[id];
  if (value.kind != Kind::kGlobal) return "";
  return fmt::format("{}.{}", values[value.items[0]].text.substr(0, kLongest),
                     values[value.items[1]].text.substr(0, kLongest));
}

absl::StatusOr<Pickle> ParsePickle(std::string_view bytes) {
  try {
    return Machine(bytes).Run();
  } catch (const std::runtime_error& error) {
    return internal::Invalid("its pickle {}", error.what());
  }
}

}  // namespace warpfold::formats
