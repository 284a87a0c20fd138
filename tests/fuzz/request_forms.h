// The inputs of fuzz_requests.

#ifndef WARPFOLD_TESTS_FUZZ_REQUEST_FORMS_H_
#define WARPFOLD_TESTS_FUZZ_REQUEST_FORMS_H_

namespace warpfold::fuzz {

// The first byte of an input says what the rest is.
enum Form : char {
  kUnary,
  kBatch,
  kStream,   // Messages, each after a byte that holds its length.
  kPuts,     // The same, of PutArray.
  kArrow,    // A stream for PutTable.
  kParquet,  // A file for it.
  kQuery,    // Of the table "t", which is an ArrowSample().
};

}  // namespace warpfold::fuzz

#endif  // WARPFOLD_TESTS_FUZZ_REQUEST_FORMS_H_
