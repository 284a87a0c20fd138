// Exact reductions of arrays in the caller's own memory, on a GPU or on the CPU. Link with
// warpfold::compute. docs/library.md is the guide.
//
//   compute::Reduce(Op::kSum, x, count, total, stream);  // x and total are device pointers.
//
// A call on a GPU queues its work on the caller's stream and returns, unless its comment says that
// it waits. It leaves the current device as it was. A call on the CPU is done when it returns,
// whatever floating-point mode the thread is in.

#ifndef WARPFOLD_KERNELS_INCLUDE_WARPFOLD_COMPUTE_H_
#define WARPFOLD_KERNELS_INCLUDE_WARPFOLD_COMPUTE_H_

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "warpfold/fault.h"
#include "warpfold/operations.h"
#include "warpfold/types.h"

struct CUstream_st;

namespace warpfold::compute {

// A cudaStream_t. Null is the legacy default stream. A CPU plan takes no other, unless its request
// named the device.
using Stream = CUstream_st*;

struct Device {
  // With at most this many threads, the caller's included. 0 means one for each core.
  static Device Cpu(int threads = 0) { return {.cuda = false, .threads = threads}; }
  static Device Cuda(int index = 0) { return {.cuda = true, .index = index}; }

  bool cuda = false;
  int index = 0;
  int threads = 0;
};

// NOLINTBEGIN(*-explicit-constructor)

// Where an array's element with all indices 0 lies. It must be aligned to its type.
struct Input {
  template <Element T>
  Input(const T* elements) : address(elements), dtype(DTypeOf<T>()) {}
  // For the types that C++ lacks, such as bf16.
  Input(const void* elements, DType type) : address(elements), dtype(type) {}

  // A validity array with a bit for each element, lowest first, as Arrow has it.
  static Input Bits(const void* bytes, int64_t first_bit = 0) {
    Input input(bytes, DType::kBool);
    input.bit = first_bit;
    return input;
  }

  const void* address;
  DType dtype;
  std::optional<int64_t> bit;
};

// Where the results of one operation go: packed, in C order, and of Plan::result_dtype().
struct Output {
  template <Element T>
  Output(T* results, uint8_t* valid = nullptr)
      : address(results), dtype(DTypeOf<T>()), validity(valid) {}
  Output(void* results, DType type, uint8_t* valid = nullptr)
      : address(results), dtype(type), validity(valid) {}

  void* address;
  DType dtype;
  // If set, it gets a byte for each result: 0 for null, and otherwise 1. A null is also NaN as a
  // float and -1 as a position. No integer can stand for one, so an integer min, max or topk that
  // could be null is refused without this.
  uint8_t* validity;
};

// A shape that cannot be left out by mistake, and takes integers of any type. Shape{} has no axes.
struct OperandShape : Shape {
  OperandShape() = delete;
  OperandShape(Shape extents) : Shape(std::move(extents)) {}
  template <std::integral... Rest>
  OperandShape(std::integral auto first, Rest... rest)
      : Shape{static_cast<int64_t>(first), static_cast<int64_t>(rest)...} {}
};

// NOLINTEND(*-explicit-constructor)

enum class Role : uint8_t {
  kA,        // The array that is reduced. Every request has one.
  kB,        // For two-array operations. Each of its extents is that of a, or 1 to repeat it.
  kKeys,     // Integers shaped like a's leading axes, which name the group of each row.
  kOffsets,  // Integers along one axis. Group i is a's rows from offsets[i] up to offsets[i + 1].
  // There may be several of these two. Each is shaped like a's leading axes, where an extent of 1
  // repeats it. An element takes part only if all of them keep it.
  kFilter,    // Keeps the places where it is non-zero, or if it has a bound, within its bounds.
  kValidity,  // Zero, or a clear bit, marks a null of a, b, the keys or a filter.
  // One more term for each group of keys, as the old value is in `total[key] += row`. It has the
  // type of a, which is f16, bf16, f32 or f64, and is packed in the shape of the results. It serves
  // Run() of sum and mean, where every element takes part.
  kInitial,
};

struct Operand {
  Role role;
  // Plan::Make() needs only the type, unless its comment says otherwise.
  Input data;
  OperandShape shape;
  // In elements, or for Input::Bits(), in bits. They may be zero or negative. If there are none,
  // the array is packed in C order.
  std::vector<int64_t> strides = {};
  // For a filter.
  Bound min = {};
  Bound max = {};
  // For keys: promises that every run has these same keys. The plan then sorts them once, in memory
  // of its own, which makes runs faster. The plan must outlive any graph that captures its runs.
  bool constant = false;
};

// With no keys, offsets, axes or block, the whole array is one group.
struct Request {
  // At least one, and none twice. They share the work, so ask for them together.
  std::vector<Op> ops;
  std::vector<Operand> operands;
  // The axes to reduce, as in ByAxes.
  std::optional<std::vector<int64_t>> axes = std::nullopt;
  // The elements in a block, as in ByBlock.
  std::optional<int64_t> block = std::nullopt;
  // For keys. If absent, the largest key plus one, which only Plan::Make() finds, and only if there
  // is no validity array.
  std::optional<int64_t> groups = std::nullopt;
  Options options = {};
  // If absent, the GPU where the operands' data lies. Host memory means the CPU, or if the plan is
  // made with a stream, the current GPU.
  std::optional<Device> device = std::nullopt;
};

// What a run uses besides its arrays. All of its memory must last until the stream has done the
// run.
struct Context {
  Stream stream = nullptr;
  // At least Plan::scratch_bytes() of the device's memory, at any alignment, which no other stream
  // uses meanwhile. If it is null, the run takes its scratch from the stream's memory pool.
  void* scratch = nullptr;
  size_t scratch_bytes = 0;
  // Where the device reports a fault that only the data shows. Zero it first. It keeps the first
  // fault until it is zeroed again, so it can serve many runs. Results that come with a fault are
  // unspecified, but no memory out of bounds is touched. If this is null, a run that can_fault()
  // waits for the stream, and returns the fault as its status.
  Fault* fault = nullptr;
};

// One of several packed arrays that are reduced as one.
struct Piece {
  Input data;
  int64_t count;
};

// A run whose input arrives a few rows at a time. Not thread-safe. No call may follow an error.
class ChunkedRun {
 public:
  ChunkedRun(ChunkedRun&&) noexcept;
  ChunkedRun& operator=(ChunkedRun&&) noexcept;
  ~ChunkedRun();

  // Takes the next `rows` of axis 0. There is an input for each operand but the offsets, which
  // points at the first of those rows, and has the operand's strides. The stream is done with that
  // memory once it has done this call.
  absl::Status Add(absl::Span<const Input> inputs, int64_t rows);

  // The rows must have filled the plan's shape. It waits where Plan::Run() would.
  absl::Status Finish();

 private:
  friend class Plan;
  struct State;
  explicit ChunkedRun(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

// A checked request. It never changes, so any threads and streams may run it at once, each with
// scratch of its own. Copies are cheap. Every failure of a request is INVALID_ARGUMENT.
class Plan {
 public:
  enum class Use : uint8_t { kRun, kChunks, kWords };

  // It reads keys, and waits for `stream`, if they are constant or `groups` is absent.
  static absl::StatusOr<Plan> Make(const Request& request, Stream stream = nullptr);

  Device device() const;

  // For one of the request's operations.
  DType result_dtype(Op op) const;
  Shape result_shape(Op op) const;
  int64_t result_count(Op op) const;

  // What Run(), Begin(), or RunToWords() and FinishWords() need.
  size_t scratch_bytes(Use use = Use::kRun) const;

  // Whether the data can have a fault: it has keys or offsets, refuses NaN, or sums enough integers
  // to overflow 64 bits.
  bool can_fault() const;
  // Whether a run may wait for the stream between its passes, as one with a median, quantile, top-k
  // or histogram does. Any other run can be captured in a CUDA graph, given a Context::fault if it
  // can_fault().
  bool waits() const;

  // There is an input for each operand, and an output for each operation, in the request's order.
  // Outputs must overlap neither the inputs nor each other. With scratch, it allocates no memory on
  // the device.
  absl::Status Run(absl::Span<const Input> inputs, absl::Span<const Output> outputs,
                   const Context& context = {}) const;

  // As Run(), for an input that comes in chunks. Any offsets are read now, all at once.
  absl::StatusOr<ChunkedRun> Begin(absl::Span<const Output> outputs, const Context& context = {},
                                   std::optional<Input> offsets = std::nullopt) const;

  // The error that a fault of this plan stands for, or OK. Copy the fault to the host first.
  absl::Status Explain(const Fault& fault) const;

  // Across processes. Each runs its own part of the data to words, an integer all-reduce adds the
  // words of up to 2^30 of them, and any may then finish them. The plans must agree on everything
  // but the length of what is reduced. These fail unless every operation comes from counts and
  // sums alone, as sum, mean, var, l2 and dot do, but min and max do not. A run whose data has a
  // fault still writes its words, and FinishWords() then reports the fault to every process.
  absl::StatusOr<int64_t> word_count() const;
  absl::Status RunToWords(absl::Span<const Input> inputs, int64_t* words,
                          const Context& context = {}) const;
  // As RunToWords(), but any number of float arrays, of any mix of types, stand for `a`. The plan
  // must be of one of l1, l2 and sumsq, for a whole f64 array of any length, and NaNs must
  // propagate. On a GPU, a thousand pieces share a few launches.
  absl::Status PiecesToWords(absl::Span<const Piece> pieces, int64_t* words,
                             const Context& context = {}) const;
  absl::Status FinishWords(const int64_t* words, absl::Span<const Output> outputs,
                           const Context& context = {}) const;

  struct Checked;

 private:
  explicit Plan(std::shared_ptr<const Checked> checked);

  std::shared_ptr<const Checked> checked_;
};

// Plans and runs a request on its operands' own data. Float results are rounded once to the type of
// their outputs, unless the request names a narrow one. It waits where Plan::Run() would.
absl::Status Reduce(Request request, absl::Span<const Output> outputs, const Context& context = {});

// The same for one operation on all `count` elements of one packed array, or of two.
absl::Status Reduce(Op op, Input a, int64_t count, Output result, Stream stream = nullptr);
absl::Status Reduce(Op op, Input a, Input b, int64_t count, Output result, Stream stream = nullptr);

// Saved states, as docs/states.md describes them. The server reads and writes the same bytes.

// The state of a request whose input is this part of a whole. It waits for the stream.
absl::StatusOr<std::string> SaveState(const Request& request, const Partial& part = {},
                                      Stream stream = nullptr);

// The results of one operation, in host memory.
struct HostResult {
  Op op;
  DType dtype;
  Shape shape;
  std::vector<std::byte> values;  // As an Output gets them.
  std::vector<uint8_t> validity;
};

// What these two may take of the host's memory. A state that needs more is RESOURCE_EXHAUSTED.
inline constexpr int64_t kDefaultMergeBytes = int64_t{4} << 30;

// One state in place of several.
absl::StatusOr<std::string> MergeStates(absl::Span<const std::string_view> states,
                                        int64_t max_bytes = kDefaultMergeBytes);

// The results of states that together cover their whole.
absl::StatusOr<std::vector<HostResult>> FinishStates(absl::Span<const std::string_view> states,
                                                     int64_t max_bytes = kDefaultMergeBytes);

}  // namespace warpfold::compute

#endif  // WARPFOLD_KERNELS_INCLUDE_WARPFOLD_COMPUTE_H_
