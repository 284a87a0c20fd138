// Turns the labels of a column's rows into keys, numbered in order of first appearance.

#ifndef WARPFOLD_CLIENT_FORMATS_KEY_MAKER_H_
#define WARPFOLD_CLIENT_FORMATS_KEY_MAKER_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <unordered_map>

#include "absl/status/status.h"
#include "client/formats/cell.h"
#include "client/formats/reader.h"
#include "client/formats/spool.h"

namespace warpfold::formats {

class KeyMaker {
 public:
  // Adds a row. Its label is no NaN.
  absl::Status Add(const Cell& label);

  // The same, and looks out for a label that is another one, misspelled.
  absl::Status AddWord(std::string word, int64_t line, size_t column);

  // `name` starts the warning, and errors from the source.
  Keys Finish(const std::string& name) &&;

 private:
  std::unordered_map<Cell, int32_t> keys_;
  std::shared_ptr<Spool> spool_ = std::make_shared<Spool>();
  // The first word of each loose form.
  std::unordered_map<std::string, std::string> spellings_;
  std::string warning_;
};

}  // namespace warpfold::formats

#endif  // WARPFOLD_CLIENT_FORMATS_KEY_MAKER_H_
