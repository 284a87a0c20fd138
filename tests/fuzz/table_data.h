// A table of three rows. Its columns are n (i64), c (a categorical) and d (a decimal), and unless
// it is compressed or Parquet, also f (f32), s (strings), b (booleans) and t (timestamps).

#ifndef WARPFOLD_TESTS_FUZZ_TABLE_DATA_H_
#define WARPFOLD_TESTS_FUZZ_TABLE_DATA_H_

#include <string>

namespace warpfold::fuzz {

std::string ArrowSample(bool compressed);
std::string ParquetSample();

}  // namespace warpfold::fuzz

#endif  // WARPFOLD_TESTS_FUZZ_TABLE_DATA_H_
