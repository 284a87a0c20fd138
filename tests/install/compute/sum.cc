#include <array>
#include <cstdio>

#include "warpfold/compute.h"

int main() {
  const std::array<float, 3> x = {1, 0x1p-24F, 0x1p-80F};
  float sum = 0;
  const absl::Status status = warpfold::compute::Reduce(warpfold::Op::kSum, x.data(), 3, &sum);
  std::printf("%s %.8g\n", status.ToString().c_str(), sum);
}
