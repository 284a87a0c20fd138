add_library(warpfold_table STATIC aggregates.cc decimals.cc groups.cc rows.cc)
warpfold_target(warpfold_table)
target_link_libraries(warpfold_table PUBLIC warpfold_core PRIVATE warpfold_exact_math)
