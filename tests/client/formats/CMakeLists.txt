warpfold_test(formats_test
  SOURCES arrays/archives_test.cc arrays/readers_test.cc checkpoints/dequantize_test.cc
          checkpoints/models_test.cc checkpoints/torch_test.cc tables/typed_tables_test.cc
          text/number_test.cc text/rows_test.cc text/text_test.cc writers_test.cc
  LIBRARIES warpfold_arrow warpfold_formats warpfold_test_files)
# The tests' own code needs no speed, and it builds sooner unoptimized.
target_compile_options(formats_test PRIVATE -O0)
