// Finds the arrays that a request names, and checks that their shapes agree.

#ifndef WARPFOLD_SERVER_ENGINE_INPUTS_INPUTS_H_
#define WARPFOLD_SERVER_ENGINE_INPUTS_INPUTS_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "kernels/backend/data.h"
#include "server/engine/engine.h"
#include "server/engine/inputs/files.h"
#include "server/engine/inputs/shape.h"
#include "server/engine/request.h"
#include "server/engine/store/resident_array.h"

namespace warpfold::engine {

// An input that is ready to read. It keeps its resident array or its file for as long as it lives.
struct OpenInput {
  DType dtype = DType::kF64;
  Shape shape;
  bool streamed = false;
  core::Data data;      // Unless it is streamed.
  int64_t columns = 1;  // The elements that share one of its values; 0 if its rows are empty.
  std::shared_ptr<ResidentArray> array;
  std::unique_ptr<File> file;

  int64_t width() const { return core::Info(dtype).bytes; }

  int64_t nulls() const { return array != nullptr ? array->nulls() : 0; }

  // ABORTED if a read has fallen short. Whatever came of that read is void.
  absl::Status CheckFile() const { return file ? file->status() : absl::OkStatus(); }
};

// `name` is as in "input a". Opening a file may wait for a disk.
absl::StatusOr<OpenInput> Open(const Engine& engine, std::string_view name, const Input& input,
                               int max_rank);

bool ReadsFiles(const Request& request);

// All the arrays of a request, before any row range. Its resident arrays are those of one moment.
struct Inputs {
  static absl::StatusOr<Inputs> Open(const Engine& engine, const Request& request);

  absl::Status CheckFiles() const;
  bool streamed() const;
  bool has_nulls() const;

  // Whether every array that lines up with the elements is resident, and can be read in place.
  bool resident() const;

  // `a` is always there. The shapes of a, b, the keys and the filter are closed if any is.
  std::optional<OpenInput> a;
  std::optional<OpenInput> b;
  std::optional<OpenInput> broadcast;  // In place of a b that is repeated, or that comes ahead.
  std::optional<OpenInput> keys;
  std::optional<OpenInput> filter;
  std::optional<OpenInput> offsets;
};

}  // namespace warpfold::engine

#endif  // WARPFOLD_SERVER_ENGINE_INPUTS_INPUTS_H_
