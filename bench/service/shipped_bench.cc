// The service's rows from a program that links the client library and changes nothing.

#include "bench/service/rows.h"

int main(int argc, char** argv) {
  warpfold::bench::RunServiceRows(warpfold::bench::Caller::kShipped, argc, argv);
}
