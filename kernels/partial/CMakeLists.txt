add_library(warpfold_partial STATIC
  box.cc frames.cc header.cc merger.cc pages.cc part.cc records.cc writer.cc)
warpfold_target(warpfold_partial)
target_link_libraries(warpfold_partial
  PUBLIC warpfold_core
  PRIVATE absl::str_format absl::strings warpfold_exact_math ZLIB::ZLIB)
